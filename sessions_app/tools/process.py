"""Runs a program to its end, its deadline or its cancellation, and leaves nothing of it behind."""

import atexit
import os
import selectors
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path
from threading import Event, Lock

from msgspec import Struct

from sessions_app.tools import guardian

# Isolated, so that no file in a workspace can stand in for a module.
PYTHON = (sys.executable, "-I", "-S", "-X", "utf8")
_POLL_SECONDS = 0.05
_DRAIN_SECONDS = 0.1
# The child signs in with the guardian itself, before the program starts, so there is no moment
# at which killing the worker leaves it unwatched. Its standard input is the guardian's pipe.
_LAUNCHER = ("/bin/sh", "-c", 'echo "+$$" >&0 && exec "$@" </dev/null', "sh")


class Ended(Struct, frozen=True):
    # None if it was stopped, and negative if a signal ended it.
    status: int | None
    left_processes: bool
    # What else the model should know, a sentence each.
    notes: list[str] = []
    blocked_hosts: list[str] = []


class _Lifeline:
    """The pipe to this worker's one guardian. The kernel closes it however the worker dies."""

    def __init__(self) -> None:
        self._lock = Lock()
        self._guardian: subprocess.Popen[bytes] | None = None

    def open(self) -> int:
        """A descriptor of the pipe, for the caller to close."""
        with self._lock:
            if self._guardian is None or self._guardian.poll() is not None:
                self.close()
                self._guardian = subprocess.Popen(
                    [*PYTHON, guardian.__file__],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    cwd="/",
                    env={"PATH": os.defpath},
                    start_new_session=True,
                )
            assert self._guardian.stdin
            return os.dup(self._guardian.stdin.fileno())

    def close(self) -> None:
        if self._guardian and self._guardian.stdin:
            self._guardian.stdin.close()
            with suppress(subprocess.TimeoutExpired):
                self._guardian.wait(guardian.KILL_SECONDS)


_lifeline = _Lifeline()
atexit.register(_lifeline.close)


@contextmanager
def guarded(session: int) -> Iterator[None]:
    """For a further POSIX session that a program is about to start."""
    with os.fdopen(_lifeline.open(), "wb", buffering=0) as lifeline:
        lifeline.write(b"+%d\n" % session)
        try:
            yield
        finally:
            with suppress(BrokenPipeError):
                lifeline.write(b"-%d\n" % session)


def supervise(
    program: Sequence[str],
    *,
    folder: Path,
    env: Mapping[str, str],
    seconds: float,
    cancelled: Event,
    on_bytes: Callable[[bytes], None],
    descriptors: Sequence[int] = (),
    meanwhile: AbstractContextManager[None] | None = None,
) -> Ended:
    """`on_bytes` is also called with none while the program is quiet, so that it can flush.

    `meanwhile` is entered once the program has started, and left before anything is signalled.
    """
    with (
        os.fdopen(_lifeline.open(), "wb", buffering=0) as lifeline,
        subprocess.Popen(
            [*_LAUNCHER, *program],
            stdin=lifeline,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            cwd=folder,
            env=env,
            pass_fds=descriptors,
            start_new_session=True,
        ) as child,
    ):
        assert child.stdout
        pipe = child.stdout.fileno()
        try:
            with meanwhile or nullcontext():
                status = _follow(child, pipe, on_bytes, time.monotonic() + seconds, cancelled)
            if status is not None:
                _copy(pipe, on_bytes, time.monotonic() + _DRAIN_SECONDS, cancelled.is_set)
        finally:
            left = guardian.end_sessions({child.pid})
            with suppress(BrokenPipeError):
                lifeline.write(b"-%d\n" % child.pid)
        # One read takes all that a pipe can hold. More could only come from an escaped daemon.
        os.set_blocking(pipe, False)
        with suppress(BlockingIOError):
            on_bytes(os.read(pipe, 1 << 20))
    return Ended(status, left and status is not None)


def _follow(
    child: subprocess.Popen[bytes],
    pipe: int,
    on_bytes: Callable[[bytes], None],
    deadline: float,
    cancelled: Event,
) -> int | None:
    _copy(pipe, on_bytes, deadline, lambda: cancelled.is_set() or child.poll() is not None)
    # A program can close its output and go on.
    while child.poll() is None and not cancelled.is_set() and time.monotonic() < deadline:
        on_bytes(b"")
        with suppress(subprocess.TimeoutExpired):
            child.wait(_POLL_SECONDS)
    return child.poll()


def _copy(
    pipe: int, on_bytes: Callable[[bytes], None], deadline: float, done: Callable[[], bool]
) -> None:
    with selectors.DefaultSelector() as selector:
        selector.register(pipe, selectors.EVENT_READ)
        while not done() and (left := deadline - time.monotonic()) > 0:
            if not selector.select(min(left, _POLL_SECONDS)):
                on_bytes(b"")
            elif data := os.read(pipe, 1 << 16):
                on_bytes(data)
            else:
                return
