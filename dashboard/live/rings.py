"""Hears the doorbell. Nothing waits for Redis: while it is away, polls find the same news later."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from channels.layers import get_channel_layer
from redis import RedisError

from dashboard.live.shared import RETRY_SECONDS, Shared
from sessions_app.doorbell import CHANGES_GROUP

logger = logging.getLogger(__name__)

ANY_SESSION = ""


async def listen(
    group: str, on_subscribed: Callable[[], None], on_message: Callable[[dict[str, Any]], None]
) -> None:
    """Runs until cancelled. Once subscribed, the layer reconnects by itself."""
    layer = get_channel_layer()
    channel = None
    try:
        while True:
            try:
                channel = channel or await layer.new_channel()
                await layer.group_add(group, channel)
                break
            except (RedisError, OSError) as error:
                logger.debug("Cannot subscribe to %s yet: %s", group, error)
                await asyncio.sleep(RETRY_SECONDS)
        on_subscribed()
        while True:
            on_message(await layer.receive(channel))
    finally:
        with suppress(RedisError, OSError):
            await layer.group_discard(group, channel)


class _Changes:
    def __init__(self) -> None:
        self.callbacks: dict[str, set[Callable[[], None]]] = defaultdict(set)

    async def run(self) -> None:
        await listen(CHANGES_GROUP, lambda: None, self._heard)

    def _heard(self, message: dict[str, Any]) -> None:
        for session_id in (ANY_SESSION, *message["ids"]):
            for callback in self.callbacks.get(session_id, ()):
                callback()


_changes: Shared[_Changes] = Shared()


@contextmanager
def on_change(session_id: str, callback: Callable[[], None]) -> Iterator[None]:
    """Call back when the session or anything below it has changed."""
    with _changes.use(None, _Changes) as changes:
        changes.callbacks[session_id].add(callback)
        try:
            yield
        finally:
            changes.callbacks[session_id].remove(callback)
            if not changes.callbacks[session_id]:
                del changes.callbacks[session_id]
