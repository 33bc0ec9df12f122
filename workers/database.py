"""How the event loop reaches the database: a few writers and readers per process.

Both ride out an outage by trying again, so a turn only pauses while the database is away.
"""

import asyncio
import logging
from collections.abc import Callable, Hashable
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import ParamSpec, TypeVar
from uuid import UUID

from django.db import connection

from sessions_app import outage
from workers.writer import COMMON_LANE, URGENT_LANE, Writer
from workers.writer import RETRY_PAUSE_SECONDS as RETRY_PAUSE_SECONDS

logger = logging.getLogger(__name__)
P = ParamSpec("P")
T = TypeVar("T")

# A writer on PostgreSQL spends most of its time waiting for answers, so several work side by side.
# Each keeps a connection, and the rest of the pool is for the readers and the other threads.
CONNECTIONS_PER_WRITER = 3
MAX_WRITERS = 8


@dataclass(unsafe_hash=True)
class Access:
    """The readers, and one lane to one writer. Those that are equal keep one order of writes."""

    _readers: Executor
    _writer: Writer
    _lane: Hashable

    async def read(self, read: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        loop = asyncio.get_running_loop()
        while True:
            try:
                return await loop.run_in_executor(
                    self._readers, _reading, partial(read, *args, **kwargs)
                )
            except outage.ERRORS as error:
                logger.warning("Waiting for the database: %s", error)
                await asyncio.sleep(RETRY_PAUSE_SECONDS)

    def write(self, write: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> asyncio.Future[T]:
        """Writes happen in order and exactly once, whether or not anyone awaits them."""
        return asyncio.wrap_future(self.submit(partial(write, *args, **kwargs)))

    def submit(self, write: Callable[[], T], urgent: bool = False) -> Future[T]:
        return self._writer.submit(URGENT_LANE if urgent else self._lane, write)


class Database(Access):
    def __init__(self, worker_id: UUID) -> None:
        self._writers = [Writer(worker_id) for _ in range(_count_of_writers())]
        super().__init__(ThreadPoolExecutor(2, "reader"), self._writers[0], COMMON_LANE)
        self._crowds_reader = ThreadPoolExecutor(1, "reader")

    def in_lane(self, lane: Hashable, root_id: UUID | None = None) -> Access:
        """A tree keeps to one writer, since others would only wait for its lock."""
        writer = self._writers[root_id.int % len(self._writers) if root_id else 0]
        return Access(self._readers if lane is COMMON_LANE else self._crowds_reader, writer, lane)

    def close(self) -> None:
        for writer in self._writers:
            writer.close()
        self._readers.shutdown(wait=False)
        self._crowds_reader.shutdown(wait=False)


def _count_of_writers() -> int:
    """SQLite has no pool, and one write lock."""
    pool = connection.settings_dict["OPTIONS"].get("pool")
    size = pool["max_size"] if isinstance(pool, dict) else 0
    return max(1, min(MAX_WRITERS, size // CONNECTIONS_PER_WRITER))


def _reading(read: Callable[[], T]) -> T:
    try:
        return read()
    finally:
        # Back to the pool, where there is one. A SQLite connection costs more to open than to keep.
        if connection.vendor != "sqlite":
            connection.close()
