"""Finds a process that is frozen inside a SQLite write, where it blocks all the others."""

import fcntl
import os
import struct
import sys
from pathlib import Path

import psutil

# From sqlite.org/walformat.html: a writer locks this byte of the -shm file, and every commit
# changes the header at its start.
WRITE_LOCK_OFFSET = 120
HEADER_BYTES = 48

STOPPED_SECONDS = 3
# One that merely does nothing may be waiting for a slow disk.
IDLE_SECONDS = 20
# After a longer gap between two looks, this process was frozen too, and what it saw is void.
GAP_SECONDS = 1.5


class FrozenWriterWatch:
    def __init__(self, database: Path) -> None:
        self._index = Path(f"{database}-shm")
        self._seen: object = None
        self._since = self._looked_at = 0.0

    def look(self, now: float) -> int | None:
        """The id of a process that has held the lock for long, using no CPU. Call this often."""
        gap, self._looked_at = now - self._looked_at, now
        try:
            pid, header = self.writer()
            process = psutil.Process(pid) if pid > 0 else None
            seen = process and (pid, header, process.cpu_times(), process.status())
        except (OSError, psutil.Error):
            seen = None
        if not seen or seen != self._seen or gap > GAP_SECONDS:
            self._seen, self._since = seen, now
            return None
        stopped = seen[-1] in (psutil.STATUS_STOPPED, psutil.STATUS_TRACING_STOP)
        return pid if now - self._since >= (STOPPED_SECONDS if stopped else IDLE_SECONDS) else None

    def writer(self) -> tuple[int, bytes]:
        """Who holds the lock, or 0, and a mark that every commit changes."""
        with self._index.open("rb", buffering=0) as index:
            return _lock_holder(index.fileno()), index.read(HEADER_BYTES)


def _lock_holder(fd: int) -> int:
    """The two systems order the fields of `struct flock` differently."""
    if sys.platform == "darwin":
        asked = struct.pack("qqihh", WRITE_LOCK_OFFSET, 1, 0, fcntl.F_WRLCK, os.SEEK_SET)
        _, _, pid, kind, _ = struct.unpack("qqihh", fcntl.fcntl(fd, fcntl.F_GETLK, asked))
    else:
        asked = struct.pack("hhqqi0q", fcntl.F_WRLCK, os.SEEK_SET, WRITE_LOCK_OFFSET, 1, 0)
        kind, _, _, _, pid = struct.unpack("hhqqi0q", fcntl.fcntl(fd, fcntl.F_GETLK, asked))
    return 0 if kind == fcntl.F_UNLCK else int(pid)
