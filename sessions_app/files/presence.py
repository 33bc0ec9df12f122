"""Tells other workers whether a turn's commands may still be running.

The record cannot: a worker that is frozen loses its lease, and its command goes on.
"""

import fcntl
import secrets
from contextlib import ExitStack, suppress
from enum import Enum, auto
from threading import Lock
from uuid import UUID

from sessions_app.files import batches
from sessions_app.files.store import Store, is_free


class Worker(Enum):
    LEFT = auto()
    PRESENT = auto()
    DIED = auto()


class Presence:
    """A locked file. The kernel unlocks it however the worker dies, and only leaving deletes it.

    The store's git programs are kept for as long.
    """

    def __init__(self, root_id: UUID, turn_id: UUID) -> None:
        self._store = Store(root_id)
        self._path = self._store.path / f"turn-{turn_id}-{secrets.token_hex(4)}"
        self._guard, self._held, self._has_begun = Lock(), ExitStack(), False

    def enter(self) -> None:
        # A disk that cannot take this file takes no snapshot either, and that says so.
        with self._guard, suppress(OSError):
            if not self._has_begun:
                self._store.create()
                fcntl.flock(self._held.enter_context(self._path.open("wb")), fcntl.LOCK_EX)
                self._held.callback(self._path.unlink, missing_ok=True)
                self._held.enter_context(batches.kept(self._store.path))
                self._has_begun = True

    def leave(self) -> None:
        with self._guard, suppress(OSError):
            self._has_begun = True
            self._held.close()


def worker_of(root_id: UUID, turn_id: UUID) -> Worker:
    found = Worker.LEFT
    for path in Store(root_id).path.glob(f"turn-{turn_id}-*"):
        with suppress(FileNotFoundError), path.open("r+b") as file:
            if not is_free(file.fileno()):
                return Worker.PRESENT
            found = Worker.DIED
    return found
