"""Gathers small writes that come faster than the writer takes them."""

import threading
from collections.abc import Callable
from typing import Generic, TypeVar

T = TypeVar("T")

# Others wait for the writer meanwhile, so a batch stays short.
MAX_BATCH = 200


class Batches(Generic[T]):
    """An item joins the write that is already queued, if the writer has not reached it yet.

    So it is never stored later than a write of its own would have been.
    """

    def __init__(
        self, store: Callable[[list[T]], None], queue: Callable[[Callable[[], None]], None]
    ) -> None:
        self._store, self._queue = store, queue
        self._queued: list[T] | None = None
        self._lock = threading.Lock()

    def add(self, item: T) -> None:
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
