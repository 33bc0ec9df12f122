"""How the event loop reaches the database: one writer and a few readers per process.

Both ride out an outage by trying again, so a turn only pauses while the database is away.
"""

import asyncio
import logging
import threading
import time
from collections.abc import Callable, Hashable
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from typing import Any, ParamSpec, TypeVar
from uuid import UUID

from django.db import connection, transaction

from sessions_app import outage, sql
from sessions_app.models import Worker
from sessions_app.precedence import GivingWay
from workers.shares import Lanes

logger = logging.getLogger(__name__)
P = ParamSpec("P")
T = TypeVar("T")

RETRY_PAUSE_SECONDS = 0.2
# Other processes wait for SQLite's one write lock, so a group of writes stays short.
GROUP_SECONDS = 0.04
# A step is a few writes in quick succession. After an ordinary session's write, the writer waits
# this long for its next before it turns to a crowded tree, whose writes would delay every one.
FOLLOW_UP_SECONDS = 0.05
# A crowded tree is passed over for this long at most.
MAX_PASS_OVER_SECONDS = 0.4
# A write that keeps failing on a connection that works has a fault of its own.
MAX_STRIKES = 10
# Writes keep their order within a lane, and the lanes take turns. See `workers.shares`.
COMMON_LANE = None
_URGENT_LANE = "urgent"


@dataclass
class _Write:
    lane: Hashable
    run: Callable[[], Any]
    future: Future[Any] = field(default_factory=Future)
    strikes: int = 0
    result: Any = None
    error: Exception | None = None


class Access:
    """The readers, and one lane to the writer."""

    def __init__(self, readers: Executor, writes: Lanes[_Write], lane: Hashable) -> None:
        self._readers, self._writes, self._lane = readers, writes, lane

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
        item = _Write(_URGENT_LANE if urgent else self._lane, write)
        item.future.set_running_or_notify_cancel()
        self._writes.put(item.lane, item)
        return item.future


class Database(Access):
    def __init__(self, worker_id: UUID) -> None:
        super().__init__(ThreadPoolExecutor(2, "reader"), Lanes(), COMMON_LANE)
        self._crowds_reader = ThreadPoolExecutor(1, "reader")
        self._worker_id = worker_id
        self._giving_way = GivingWay()
        self._commits = 0
        self._crowd_served_at = float("-inf")
        self._closed = False
        self._writer = threading.Thread(target=self._write_forever, name="writer", daemon=True)
        self._writer.start()

    def in_lane(self, lane: Hashable) -> Access:
        readers = self._readers if lane is COMMON_LANE else self._crowds_reader
        return Access(readers, self._writes, lane)

    def close(self) -> None:
        self.submit(partial(setattr, self, "_closed", True))
        self._writer.join(timeout=2)
        self._readers.shutdown(wait=False)
        self._crowds_reader.shutdown(wait=False)

    def _write_forever(self) -> None:
        group: list[_Write] = []
        while not self._closed:
            group = [self._next_after(group)]
            self._giving_way.let_others_go()
            if not self._commit(group):
                for item in reversed(group):
                    self._writes.put_back(item.lane, item)
                time.sleep(RETRY_PAUSE_SECONDS)
                continue
            for item in group:
                if item.error:
                    item.future.set_exception(item.error)
                else:
                    item.future.set_result(item.result)
        connection.close()

    def _next_after(self, last_group: list[_Write]) -> _Write:
        was_ordinary = any(item.lane is COMMON_LANE for item in last_group)
        may_pass_over = time.monotonic() - self._crowd_served_at < MAX_PASS_OVER_SECONDS
        if was_ordinary and may_pass_over:
            item = self._writes.get_from(COMMON_LANE, FOLLOW_UP_SECONDS)
            if item:
                return item
        item = self._writes.get()
        if item.lane not in (COMMON_LANE, _URGENT_LANE):
            self._crowd_served_at = time.monotonic()
        return item

    def _commit(self, group: list[_Write]) -> bool:
        """Grows `group` from the queue as it goes. False means that nothing of it was stored."""
        self._commits += 1
        committing = False
        try:
            with transaction.atomic():
                self._run_group(group)
                sql.update(Worker, [self._worker_id], last_commit=self._commits)
                committing = True
        except outage.ERRORS as error:
            logger.warning("Waiting for the database: %s", error)
            outage.reconnect()
            return committing and self._commit_landed()
        except Exception as error:
            logger.exception("The database refused a commit.")
            for item in group:
                item.error = error
        return True

    def _run_group(self, group: list[_Write]) -> None:
        # Sharing a commit pays only on SQLite. On PostgreSQL it would hold several trees' locks.
        deadline = time.monotonic() + (GROUP_SECONDS if connection.vendor == "sqlite" else 0)
        _run(group[0])
        while time.monotonic() < deadline and self._may_grow(group):
            group.append(self._writes.get())
            _run(group[-1])

    def _may_grow(self, group: list[_Write]) -> bool:
        """An ordinary session's commit neither follows a crowded tree's writes nor awaits them."""
        if COMMON_LANE not in self._writes and any(item.lane is COMMON_LANE for item in group):
            return False
        if COMMON_LANE in self._writes and group[0].lane not in (COMMON_LANE, _URGENT_LANE):
            return False
        return bool(self._writes) and not self._giving_way.someone_waits()

    def _commit_landed(self) -> bool:
        """The connection broke during COMMIT. To repeat a write that landed would be to lie."""
        while True:
            try:
                with transaction.atomic():
                    worker = Worker.objects.select_for_update().get(pk=self._worker_id)
                    return worker.last_commit == self._commits
            except outage.ERRORS:
                outage.reconnect()
                time.sleep(RETRY_PAUSE_SECONDS)


def _run(item: _Write) -> None:
    item.error = None
    try:
        with transaction.atomic():
            item.result = item.run()
    except Exception as error:
        item.strikes += 1
        if isinstance(error, outage.ERRORS) and item.strikes < MAX_STRIKES:
            raise
        item.error = error


def _reading(read: Callable[[], T]) -> T:
    try:
        return read()
    finally:
        # Back to the pool, where there is one. A SQLite connection costs more to open than to keep.
        if connection.vendor != "sqlite":
            connection.close()
