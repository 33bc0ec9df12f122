"""The turns' event loop, which reads its streams in rounds.

Waking for a chunk costs several times what decoding it does. So the loop publishes each round's
text at once, and then leaves its sockets alone for a while: the longer, the more sessions spoke.
Timers and other threads are served meanwhile.
"""

import asyncio
import selectors
import threading
import time
from collections.abc import Callable
from contextvars import Context
from typing import TypeVarTuple

from sessions_app.doorbell import Delta, doorbell

Ts = TypeVarTuple("Ts")

REST_SECONDS_PER_SESSION = 0.0011
MAX_REST_SECONDS = 0.25


class _RestingSelector(selectors.DefaultSelector):
    def __init__(self) -> None:
        super().__init__()
        self.rests_until = 0.0
        self.woken = threading.Event()

    def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        if (rest := self.rests_until - time.monotonic()) <= 0:
            return super().select(timeout)
        if timeout != 0:
            self.woken.wait(rest if timeout is None else min(rest, timeout))
            self.woken.clear()
        # After a freeze, what has arrived must be read before any deadline is judged.
        return super().select(0) if time.monotonic() >= self.rests_until else []


class PacedLoop(asyncio.SelectorEventLoop):
    def __init__(self) -> None:
        self._sockets = _RestingSelector()
        self._round: list[Delta] = []
        super().__init__(self._sockets)

    def call_soon_threadsafe(
        self, callback: Callable[[*Ts], object], *args: *Ts, context: Context | None = None
    ) -> asyncio.Handle:
        handle = super().call_soon_threadsafe(callback, *args, context=context)
        self._sockets.woken.set()
        return handle

    def publish(self, delta: Delta) -> None:
        if not self._round:
            self.call_soon(self._end_round)  # Behind every stream that this round has woken.
        self._round.append(delta)

    def _end_round(self) -> None:
        deltas, self._round = self._round, []
        doorbell().stream(deltas)
        sessions = len({session_id for session_id, *_ in deltas})
        rest = min(sessions * REST_SECONDS_PER_SESSION, MAX_REST_SECONDS)
        self._sockets.rests_until = max(self._sockets.rests_until, time.monotonic() + rest)
