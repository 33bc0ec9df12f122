"""Finds which sessions have a process, from the notes in `sessions/PID.json`.

A note outlives a kill, and its number is given out again, so the process's start must fit too.
Nothing else in that folder is opened: the `.key` files beside the notes are secrets.
"""

import re
import time
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

import msgspec
import psutil

from sessions_app.mirrors.transcripts.inventory import stamp_of

# The status is written at once, and the rows that go with it a little later.
SETTLING_SECONDS = 2.0
_NOTE_NAME = re.compile(r"\d+\.json")
_MAX_NOTE_BYTES = 65_536
_PROC = Path("/proc")

# A process's number here, by its start and its number in a namespace of its own.
_found_outside: dict[tuple[str, int], int] = {}


class Note(msgspec.Struct, rename="camel"):
    pid: int
    session_id: str
    started_at: int = 0
    # On Linux, in clock ticks since the machine started.
    proc_start: str | int | None = None
    status: str | None = None
    status_updated_at: int = 0
    waiting_for: str | None = None

    @property
    def idle_since(self) -> int | None:
        is_settled = time.time() - self.status_updated_at / 1000 >= SETTLING_SECONDS
        return self.status_updated_at if self.status == "idle" and is_settled else None

    @property
    def is_asking(self) -> bool:
        return self.status == "waiting" and "permission" in (self.waiting_for or "")


def living(home: Path, session_ids: Collection[str]) -> dict[str, Note]:
    """Where two processes have one session open, the one that is at work counts."""
    notes = [note for note in _notes(home) if note.session_id in session_ids and _is_alive(note)]
    notes.sort(key=lambda note: (note.status != "idle", note.status_updated_at))
    return {note.session_id: note for note in notes}


def _notes(home: Path) -> Iterator[Note]:
    for path in (home / "sessions").glob("*.json"):
        stamp = stamp_of(path)
        if stamp and stamp.size <= _MAX_NOTE_BYTES and _NOTE_NAME.fullmatch(path.name):
            yield from _read(path)


def _read(path: Path) -> list[Note]:
    """It may be read while it is being rewritten, and that must not pass for a death."""
    for _ in range(3):
        try:
            return [msgspec.json.decode(path.read_bytes(), type=Note)]
        except (OSError, msgspec.ValidationError):
            break
        except (msgspec.DecodeError, ValueError):
            time.sleep(0.02)
    return []


def _is_alive(note: Note) -> bool:
    ticks = str(note.proc_start)
    if ticks.isdecimal() and (_PROC / "self").exists():
        return _start_of(note.pid) == ticks or _is_alive_in_a_namespace(note.pid, ticks)
    with suppress(psutil.Error, ValueError, OverflowError):
        process = psutil.Process(note.pid)
        began_first = process.create_time() <= note.started_at / 1000 + 1
        return began_first and process.status() != psutil.STATUS_ZOMBIE
    return False


def _start_of(pid: int) -> str:
    """Empty unless it is alive."""
    try:
        state, *fields = (_PROC / f"{pid}/stat").read_bytes().rpartition(b")")[2].split()
    except (OSError, ValueError):
        return ""
    return "" if state in b"ZX" else fields[18].decode()


def _is_alive_in_a_namespace(pid: int, ticks: str) -> bool:
    """In a container or a sandbox on this machine it has another number, and the same start."""
    known = _found_outside.pop((ticks, pid), None)
    for outside in [known] if known else psutil.pids():
        if _start_of(outside) == ticks and _innermost_number(outside) == pid:
            _found_outside[ticks, pid] = outside
            return True
    return False


def _innermost_number(pid: int) -> int | None:
    with suppress(OSError):
        status = (_PROC / f"{pid}/status").read_bytes()
        if numbers := re.search(rb"^NSpid:.*\s(\d+)$", status, re.MULTILINE):
            return int(numbers[1])
    return None
