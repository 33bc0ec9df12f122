"""Lets other writes go ahead of a busy worker's on SQLite.

SQLite has one write lock and no queue for it: those who wait only try again now and then, and a
worker with a backlog has always taken it again by then. So whoever waits for the lock says so, by
a shared lock on a file beside the database, and a worker's writer steps aside while anyone does.
"""

import fcntl
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from django.db import connection
from django.db.backends.base.base import BaseDatabaseWrapper

# A writer steps aside for this long at most, and then takes as long for itself. A process that
# froze while it waited therefore slows a worker, and cannot stop it.
PATIENCE_SECONDS = 0.25
_POLL_SECONDS = 0.002
_TRIES_TO_ANNOUNCE = 25
_WRITES = ("BEGIN IMMEDIATE", "INSERT", "UPDATE", "DELETE")


def install(connection: BaseDatabaseWrapper, **_: Any) -> None:
    if connection.vendor == "sqlite" and _announce not in connection.execute_wrappers:
        # First, since Django takes a temporary wrapper off the end.
        connection.execute_wrappers.insert(0, _announce)


class GivingWay:
    """The side of the one who steps aside. It belongs to one thread."""

    def __init__(self) -> None:
        self._deaf_until = 0.0

    def someone_waits(self) -> bool:
        if connection.vendor != "sqlite" or time.monotonic() < self._deaf_until:
            return False
        with _lock_file(connection) as file:
            return file is not None and not _try_lock(file, fcntl.LOCK_EX)

    def let_others_go(self) -> None:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while self.someone_waits():
            time.sleep(_POLL_SECONDS)
            if time.monotonic() > deadline:
                self._deaf_until = time.monotonic() + PATIENCE_SECONDS


def _announce(
    execute: Callable[..., Any], sql: str, parameters: Any, many: bool, context: dict[str, Any]
) -> Any:
    if context["connection"].in_atomic_block or not sql.startswith(_WRITES):
        return execute(sql, parameters, many, context)
    with _lock_file(context["connection"]) as file:
        for _ in range(_TRIES_TO_ANNOUNCE):
            if file is None or _try_lock(file, fcntl.LOCK_SH):
                break
            time.sleep(_POLL_SECONDS)
        return execute(sql, parameters, many, context)


@contextmanager
def _lock_file(database: Any) -> Iterator[int | None]:
    """None where it cannot be opened. The database itself then names the fault, if it has one."""
    file = None
    with suppress(OSError):
        file = os.open(f"{database.settings_dict['NAME']}-queue", os.O_RDONLY | os.O_CREAT, 0o600)
    try:
        yield file
    finally:
        if file is not None:
            # Closing is not enough if a child that is being started holds a copy.
            fcntl.flock(file, fcntl.LOCK_UN)
            os.close(file)


def _try_lock(file: int, kind: int) -> bool:
    try:
        fcntl.flock(file, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
