"""Ends a command's processes, also when the worker that started them is killed.

A command leads a POSIX session of its own. That is wider than its process group, which programs
such as `timeout` leave. Run as a script, this reads "+ID" and "-ID" lines until the worker's end
of the pipe closes, and then ends the sessions that are still open. It imports only the standard
library.
"""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Set
from contextlib import suppress
from pathlib import Path

TERM_SECONDS = 0.2
KILL_SECONDS = 1.0
_PROC = Path("/proc")


def end_sessions(sessions: Set[int]) -> bool:
    """TERM, then KILL for whatever stays. Returns whether there was anything to end."""
    groups = _live_groups(sessions)
    if not groups:
        return False
    _send(groups, signal.SIGTERM)
    began = time.monotonic()
    while groups and (waited := time.monotonic() - began) < TERM_SECONDS + KILL_SECONDS:
        if waited >= TERM_SECONDS:
            _send(groups, signal.SIGKILL)
        time.sleep(0.01)
        groups = _live_groups(sessions)
    _send(groups, signal.SIGKILL)
    return True


def _send(groups: Set[int], number: signal.Signals) -> None:
    for group in groups:
        with suppress(OSError):
            os.killpg(group, number)


def _live_groups(sessions: Set[int]) -> set[int]:
    find = members_from_proc if (_PROC / "self/stat").exists() else members_from_ps
    groups = set()
    for pid in find(sessions):
        with suppress(OSError):
            groups.add(os.getpgid(pid))
    return groups


def members_from_proc(sessions: Set[int]) -> Iterator[int]:
    for name in os.listdir(_PROC):  # noqa: PTH208 - a Path for each process costs five times more
        try:
            if name.isdigit() and os.getsid(int(name)) in sessions:
                state = (_PROC / name / "stat").read_bytes().rpartition(b") ")[2]
                if not state.startswith(b"Z"):
                    yield int(name)
        except OSError:
            continue


def members_from_ps(sessions: Set[int]) -> Iterator[int]:
    listing = subprocess.run(["ps", "-A", "-o", "pid=,stat="], capture_output=True, check=False)
    for pid, state in map(bytes.split, listing.stdout.splitlines()):
        with suppress(OSError):
            if not state.startswith(b"Z") and os.getsid(int(pid)) in sessions:
                yield int(pid)


def main() -> None:
    # A supervisor may signal every process of the service. This one must be the last to go.
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    sessions: set[int] = set()
    for change in map(int, sys.stdin):
        if change > 0:
            sessions.add(change)
        else:
            sessions.discard(-change)
    end_sessions(sessions)


if __name__ == "__main__":
    main()
