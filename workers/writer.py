"""A thread that does writes in order and exactly once, also across an outage of the database."""

import logging
import threading
import time
from collections.abc import Callable, Hashable
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar
from uuid import UUID

from django.db import connection, transaction

from sessions_app import outage, sql
from sessions_app.lifecycle.change import all_or_nothing
from sessions_app.models import LastCommit
from sessions_app.precedence import GivingWay
from workers.shares import Lanes

logger = logging.getLogger(__name__)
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
URGENT_LANE = "urgent"


@dataclass
class _Write:
    lane: Hashable
    run: Callable[[], Any]
    future: Future[Any] = field(default_factory=Future)
    strikes: int = 0
    result: Any = None
    error: Exception | None = None


class Writer:
    def __init__(self, worker_id: UUID) -> None:
        self._last_commit_id = LastCommit.objects.create(worker_id=worker_id).pk
        self._writes: Lanes[_Write] = Lanes()
        self._giving_way = GivingWay()
        self._commits = 0
        self._crowd_served_at = float("-inf")
        self._closed = False
        self._thread = threading.Thread(target=self._write_forever, name="writer", daemon=True)
        self._thread.start()

    def submit(self, lane: Hashable, write: Callable[[], T]) -> Future[T]:
        item = _Write(lane, write)
        item.future.set_running_or_notify_cancel()
        self._writes.put(lane, item)
        return item.future

    def close(self) -> None:
        self.submit(COMMON_LANE, partial(setattr, self, "_closed", True))
        self._thread.join(timeout=2)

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
        if item.lane not in (COMMON_LANE, URGENT_LANE):
            self._crowd_served_at = time.monotonic()
        return item

    def _commit(self, group: list[_Write]) -> bool:
        """Grows `group` from the queue as it goes. False means that nothing of it was stored."""
        self._commits += 1
        committing = False
        try:
            _connect()
            with transaction.atomic():
                if not self._run_group(group):
                    transaction.set_rollback(True)
                    return True
                sql.update(LastCommit, [self._last_commit_id], number=self._commits)
                committing = True
        except Exception as error:
            if outage.is_one(error):
                logger.warning("Waiting for the database: %s", error)
                outage.reconnect()
                return committing and self._commit_landed()
            logger.exception("The database refused a commit.")
            for item in group:
                item.error = error
        return True

    def _run_group(self, group: list[_Write]) -> bool:
        """False if its first write failed. That has no savepoint, so nothing may be committed."""
        # Sharing a commit pays only on SQLite. On PostgreSQL it would hold several trees' locks.
        deadline = time.monotonic() + (GROUP_SECONDS if connection.vendor == "sqlite" else 0)
        _run(group[0], savepoint=False)
        if group[0].error:
            return False
        while time.monotonic() < deadline and self._may_grow(group):
            group.append(self._writes.get())
            _run(group[-1], savepoint=True)
        return True

    def _may_grow(self, group: list[_Write]) -> bool:
        """An ordinary session's commit neither follows a crowded tree's writes nor awaits them."""
        if COMMON_LANE not in self._writes and any(item.lane is COMMON_LANE for item in group):
            return False
        if COMMON_LANE in self._writes and group[0].lane not in (COMMON_LANE, URGENT_LANE):
            return False
        return bool(self._writes) and not self._giving_way.someone_waits()

    def _commit_landed(self) -> bool:
        """The connection broke during COMMIT. To repeat a write that landed would be to lie."""
        while True:
            try:
                _connect()
                with transaction.atomic():
                    last = LastCommit.objects.select_for_update().get(pk=self._last_commit_id)
                    return last.number == self._commits
            except outage.ERRORS:
                outage.reconnect()
                time.sleep(RETRY_PAUSE_SECONDS)


def _connect() -> None:
    """SQLite would copy each page that is changed under a savepoint to a temporary file.

    Other connections go on doing so, since a prune or a migration may not fit into memory.
    """
    if connection.vendor == "sqlite" and connection.connection is None:
        sql.execute("PRAGMA temp_store = MEMORY")


def _run(item: _Write, savepoint: bool) -> None:
    item.error = None
    try:
        with transaction.atomic(savepoint=savepoint), all_or_nothing():
            item.result = item.run()
    except Exception as error:
        item.strikes += 1
        if outage.is_one(error) and item.strikes < MAX_STRIKES:
            raise
        item.error = error
