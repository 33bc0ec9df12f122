"""git programs that answer one request after another, since to start one costs more than its work.

They hold no lock, only ever add objects, and end when their input does: so also with this process.
"""

import socket
import subprocess
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Lock
from typing import NamedTuple

from sessions_app.files import git

# A store uses four. Past this many, the one that has waited longest is ended.
MAX_IDLE = 128


class Batch:
    def __init__(self, git_dir: Path, arguments: tuple[str, ...], env: Mapping[str, str]) -> None:
        self._channel, theirs = socket.socketpair()
        self._channel.settimeout(git.SECONDS)
        # Celery gives all new sockets a timeout while it reconnects, and git would not wait then.
        theirs.setblocking(True)
        self._unread = bytearray()
        with theirs:
            try:
                options = git.Options(git_dir=git_dir, env=env)
                self._process = git.start(arguments, options, theirs.fileno())
            except BaseException:
                self._channel.close()
                raise

    def send(self, request: bytes) -> None:
        # If git has gone, the answer says why.
        with suppress(ConnectionError):
            self._channel.sendall(request)

    def until(self, end: bytes) -> bytes:
        """The answer up to `end`, which is dropped."""
        searched = 0
        while (at := self._unread.find(end, searched)) < 0:
            searched = max(0, len(self._unread) - len(end))
            self._receive()
        return self.exactly(at + len(end))[:at]

    def exactly(self, size: int) -> bytes:
        while len(self._unread) < size:
            self._receive()
        answer = bytes(self._unread[:size])
        del self._unread[:size]
        return answer

    def _receive(self) -> None:
        with suppress(ConnectionError):
            if data := self._channel.recv(1 << 16):
                self._unread += data
                return
        _, stderr = self._process.communicate(timeout=git.SECONDS)
        raise git.failure(self._process.returncode, stderr)

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def close(self) -> None:
        with self._channel, self._process:
            self._process.kill()


class _Kind(NamedTuple):
    git_dir: Path
    # A store that was deleted and made anew is another store.
    inode: int
    arguments: tuple[str, ...]


_guard = Lock()
_idle: dict[_Kind, Batch] = {}
_kept: Counter[Path] = Counter()


@contextmanager
def running(git_dir: Path, *arguments: str, env: Mapping[str, str] = {}) -> Iterator[Batch]:
    """For this thread alone. Read every answer before the block ends."""
    kind = _Kind(git_dir, git_dir.stat().st_ino, arguments)
    with _guard:
        batch = _idle.pop(kind, None)
    if batch and not batch.is_alive:
        batch.close()
        batch = None
    batch = batch or Batch(git_dir, arguments, env)
    spare: Batch | None = batch
    try:
        yield batch
        with _guard:
            if git_dir in _kept and kind not in _idle:
                _idle[kind] = batch
                spare = _idle.pop(next(iter(_idle))) if len(_idle) > MAX_IDLE else None
    except (TimeoutError, subprocess.TimeoutExpired):
        raise git.TooSlow.after(git.SECONDS) from None
    finally:
        if spare:
            spare.close()


@contextmanager
def kept(git_dir: Path) -> Iterator[None]:
    """Meanwhile, this store's programs wait for their next use."""
    with _guard:
        _kept[git_dir] += 1
    try:
        yield
    finally:
        ending = []
        with _guard:
            _kept[git_dir] -= 1
            if not _kept[git_dir]:
                del _kept[git_dir]
                ending = [_idle.pop(kind) for kind in list(_idle) if kind.git_dir == git_dir]
        for batch in ending:
            batch.close()
