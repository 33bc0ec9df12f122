"""Hears the doorbell. Nothing waits for Redis: while it is away, polls find the same news later."""

import asyncio
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeVar

from django.conf import settings
from redis import RedisError
from redis.asyncio.connection import AbstractConnection, ConnectionPool, parse_url

from dashboard.live.shared import RETRY_SECONDS, Shared
from sessions_app import doorbell
from sessions_app.cancelling import one_try
from sessions_app.doorbell import CHANGES_GROUP

logger = logging.getLogger(__name__)
Key = TypeVar("Key")
Item = TypeVar("Item")

ANY_SESSION = ""
CONNECT_SECONDS = 4


class _Listener(NamedTuple):
    on_subscribed: Callable[[], None]
    on_message: Callable[[dict[str, Any]], None]


@contextmanager
def _listed(lists: dict[Key, list[Item]], key: Key, item: Item) -> Iterator[None]:
    """A key stays only as long as it has an item."""
    lists.setdefault(key, []).append(item)
    try:
        yield
    finally:
        lists[key].remove(item)
        if not lists[key]:
            del lists[key]


class _Subscriber:
    """One connection for the process, whose messages go straight to their listeners.

    The channel layer would pass each through a queue and a task, and poll ten times a second.
    """

    def __init__(self) -> None:
        self._listeners: dict[bytes, list[_Listener]] = {}
        self._commands: asyncio.Queue[tuple[str, bytes]] = asyncio.Queue()
        self._is_connected = False

    @contextmanager
    def serving(self, channel: bytes, listener: _Listener) -> Iterator[None]:
        try:
            with _listed(self._listeners, channel, listener):
                self._ask("SUBSCRIBE", channel)
                yield
        finally:
            if channel not in self._listeners:
                self._ask("UNSUBSCRIBE", channel)

    def _ask(self, command: str, channel: bytes) -> None:
        if self._is_connected:
            self._commands.put_nowait((command, channel))

    async def run(self) -> None:
        # Whatever the URL says: silence is no fault here, and messages come as plain replies.
        ours = {"socket_timeout": None, "health_check_interval": 0, "protocol": 2}
        options: dict[str, Any] = {**parse_url(settings.REDIS_URL), **ours}
        while True:
            connection = ConnectionPool(**options).make_connection()  # type: ignore[no-untyped-call]
            try:
                await one_try(self._converse(connection))
            except* (RedisError, OSError) as errors:
                logger.debug("Cannot hear the doorbell: %s", errors.exceptions[0])
            finally:
                self._is_connected = False
                await connection.disconnect(nowait=True)
            await asyncio.sleep(RETRY_SECONDS)

    async def _converse(self, connection: AbstractConnection) -> None:
        async with asyncio.timeout(CONNECT_SECONDS):
            await connection.connect()  # type: ignore[no-untyped-call]
        self._commands, self._is_connected = asyncio.Queue(), True
        for channel in self._listeners:
            self._ask("SUBSCRIBE", channel)
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._hear(connection))
            while True:
                await connection.send_command(*await self._commands.get())

    async def _hear(self, connection: AbstractConnection) -> None:
        while True:
            kind, channel, body = await connection.read_response()
            for listener in self._listeners.get(channel, ()):
                if kind == b"message":
                    listener.on_message(doorbell.decode(body))
                elif kind == b"subscribe":
                    listener.on_subscribed()


_subscriber: Shared[_Subscriber] = Shared()


async def listen(
    group: str, on_subscribed: Callable[[], None], on_message: Callable[[dict[str, Any]], None]
) -> None:
    """Runs until cancelled. It subscribes again after an outage, and says so each time."""
    with (
        _subscriber.use(None, _Subscriber) as subscriber,
        subscriber.serving(doorbell.channel_of(group), _Listener(on_subscribed, on_message)),
    ):
        await asyncio.Future()


class _Changes:
    def __init__(self) -> None:
        self.callbacks: dict[str, list[Callable[[], None]]] = {}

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
    with _changes.use(None, _Changes) as changes, _listed(changes.callbacks, session_id, callback):
        yield
