"""Gathers small writes that come faster than the writer takes them."""

import asyncio
import threading
from collections.abc import Callable
from typing import Generic, TypeVar

T = TypeVar("T")

# Others wait for the writer meanwhile, so a batch stays short.
MAX_BATCH = 200


class Batches(Generic[T]):
    """An item joins the write that is already queued, if the writer has not reached it yet.

    It is queued at the loop's next turn, unless `hold` was called by then.
    """

    def __init__(
        self, store: Callable[[list[T]], None], queue: Callable[[Callable[[], None]], None]
    ) -> None:
        self._store, self._queue = store, queue
        self._queued: list[T] | None = None
        self._lock = threading.Lock()
        self._waiting: list[T] = []
        self._is_held = False

    def add(self, item: T) -> None:
        if not self._waiting:
            asyncio.get_running_loop().call_soon(self._release_unless_held)
        self._waiting.append(item)

    def hold(self) -> None:
        self._is_held = True

    def release(self) -> None:
        waiting, self._waiting = self._waiting, []
        for item in waiting:
            self._join(item)

    def _release_unless_held(self) -> None:
        if not self._is_held:
            self.release()

    def _join(self, item: T) -> None:
        with self._lock:
            if self._queued is not None and len(self._queued) < MAX_BATCH:
                self._queued.append(item)
                return
            self._queued = batch = [item]
        self._queue(lambda: self._write(batch))

    def _write(self, batch: list[T]) -> None:
        with self._lock:
            if self._queued is batch:
                self._queued = None
        self._store(batch)
