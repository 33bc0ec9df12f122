"""Locks on the shared volume, which the kernel frees however their holder dies."""

import fcntl
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from sessions_app.files.store import is_free
from sessions_app.refusals import Conflict

PATIENCE_SECONDS = 60

_held: ContextVar[tuple[int, ...]] = ContextVar("held locks", default=())


class Busy(Conflict):
    pass


@contextmanager
def locked(path: Path, seconds: float = PATIENCE_SECONDS) -> Iterator[None]:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("ab") as file:
        deadline = time.monotonic() + seconds
        while not is_free(file.fileno()):
            if time.monotonic() >= deadline:
                raise Busy("Something else is at work on these files. Try again in a moment.")
            time.sleep(0.02)
        token = _held.set((*_held.get(), file.fileno()))
        try:
            yield
        finally:
            _held.reset(token)
            # Closing is not enough, if a person's filter has left a daemon that inherited it.
            fcntl.flock(file, fcntl.LOCK_UN)


def held() -> tuple[int, ...]:
    """The descriptors, for a child process to inherit."""
    return _held.get()
