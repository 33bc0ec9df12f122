"""Temporary folders that do not pile up when the processes that made them are killed.

Each is locked while it is in use. The kernel frees the lock however its owner dies.
"""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_PREFIX = "turnwatch-scratch-"


@contextmanager
def folder(inside: Path | None = None) -> Iterator[Path]:
    """In the system's temporary folder, or in `inside`, where it first clears the abandoned."""
    if inside:
        clear_abandoned(inside)
    while True:
        with (
            tempfile.TemporaryDirectory(prefix=_PREFIX, dir=inside) as made,
            _lock(Path(made)) as is_ours,
        ):
            # Until it was locked, another process could take it for abandoned.
            if is_ours:
                yield Path(made)
                return


def clear_abandoned(inside: Path | None = None) -> None:
    for path in Path(inside or tempfile.gettempdir()).glob(f"{_PREFIX}*"):
        # Another user's cannot be opened.
        with suppress(OSError), _lock(path) as is_abandoned:
            if is_abandoned:
                shutil.rmtree(path)


@contextmanager
def _lock(path: Path) -> Iterator[bool]:
    """False if it is held or gone."""
    descriptor, is_held = None, False
    try:
        with suppress(FileNotFoundError, BlockingIOError):
            descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            is_held = path.exists()
        yield is_held
    finally:
        if descriptor is not None:
            os.close(descriptor)
