"""Daphne's `send` never waits, so a reader that stops reading would fill our memory."""

import asyncio
from typing import Any, Self

from sessions_app.cancelling import set_within

PATIENCE_SECONDS = 30


class Backpressure:
    """A Twisted producer: the connection pauses it while its buffer is full."""

    def __init__(self, send: object) -> None:
        # Daphne binds the request to `send`. Servers that do not, wait inside `send` instead.
        request: Any = next(iter(getattr(send, "args", ())), None)
        self._request: Any = request if hasattr(request, "registerProducer") else None
        self._has_room = asyncio.Event()
        self._has_room.set()

    def __enter__(self) -> Self:
        if self._is_connected():
            self._request.registerProducer(self, True)
        return self

    def __exit__(self, *_: object) -> None:
        if self._is_connected():
            self._request.unregisterProducer()
            if not self._has_room.is_set():
                # A polite close would keep the buffer until the reader took it.
                self._request.transport.abortConnection()

    async def drained(self) -> bool:
        """False if the reader took nothing for too long. It can resume from its last event."""
        return self._has_room.is_set() or await set_within(self._has_room, PATIENCE_SECONDS)

    def _is_connected(self) -> bool:
        return getattr(self._request, "channel", None) is not None

    def pauseProducing(self) -> None:
        self._has_room.clear()

    def resumeProducing(self) -> None:
        self._has_room.set()

    def stopProducing(self) -> None:
        """The connection is gone, which the stream learns from `receive`."""
