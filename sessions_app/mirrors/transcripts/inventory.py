"""The transcripts in a folder, and how much of each has been stored."""

import os
import stat
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, TypedDict
from uuid import UUID

from sessions_app.models import Original


class Stamp(NamedTuple):
    """A file whose stamp is the same has not changed."""

    modified_ns: int
    size: int


class Witnessed(TypedDict):
    """Kept with a session, so that a restart reads only the files that have changed."""

    file: str
    modified_ns: int
    size: int
    # What its reader saw of the process, and the rows do not say.
    noted: list[str]


def stamp_of(path: Path | str) -> Stamp | None:
    """None unless it is a plain file: a link could lead to the tool's credentials."""
    try:
        status = os.lstat(path)
    except OSError:
        return None
    return Stamp(status.st_mtime_ns, status.st_size) if stat.S_ISREG(status.st_mode) else None


class Inventory:
    def __init__(self, watch: str, folder: Path, is_transcript: Callable[[Path], bool]) -> None:
        self._watch, self._folder, self._is_transcript = watch, folder, is_transcript
        # By the file's path as text, which is many times quicker to look up.
        self._stamps: dict[str, Stamp] = {}
        self._sessions: dict[str, UUID] = {}

    def recall(self) -> None:
        """An unfinished session gets a stamp that fits no file, so that it is looked at again."""
        stored = Original.objects.filter(session__watch=self._watch, witnessed__has_key="file")
        columns = ("pk", "witnessed", "session__current_turn__ended_at")
        for session_id, seen, ended_at in stored.values_list(*columns):
            stamp = Stamp(seen["modified_ns"], seen["size"] if ended_at else -1)
            self.note(self._folder / seen["file"], stamp, session_id)

    def original_of(self, path: Path) -> Original | None:
        """None also where its session has moved to another file."""
        if (session_id := self._sessions.get(str(path))) is None:
            return None
        stored = Original.objects.filter(pk=session_id, session__watch=self._watch)
        found = stored.select_related("session__current_turn").first()
        return found if found and found.witnessed.get("file") == self._name_of(path) else None

    def witness(self, path: Path, stamp: Stamp, noted: Iterable[str]) -> Witnessed:
        return Witnessed(
            file=self._name_of(path),
            modified_ns=stamp.modified_ns,
            size=stamp.size,
            noted=sorted(noted),
        )

    def _name_of(self, path: Path) -> str:
        return str(path.relative_to(self._folder))

    def note(self, path: Path, stamp: Stamp | None, session_id: UUID | None = None) -> None:
        if stamp is None:
            self._stamps.pop(str(path), None)
            self._sessions.pop(str(path), None)
            return
        self._stamps[str(path)] = stamp
        if session_id:
            self._sessions[str(path)] = session_id

    def changed_among(self, paths: Iterable[Path]) -> dict[Path, Stamp | None]:
        """None stands for a transcript that has gone."""
        found: dict[str, Stamp | None] = {}
        for path in paths:
            if stamp := stamp_of(path):
                found[str(path)] = stamp
            elif str(path) in self._stamps:
                found[str(path)] = None
            else:
                inside = f"{path}{os.sep}"
                known = (name for name in self._stamps if name.startswith(inside))
                found |= {name: stamp_of(name) for name in {*known, *_files_under(str(path))}}
        changed = {Path(name): now for name, now in found.items() if now != self._stamps.get(name)}
        return {path: stamp for path, stamp in changed.items() if self._is_transcript(path)}


def _files_under(folder: str) -> Iterator[str]:
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            if entry.is_dir(follow_symlinks=False):
                yield from _files_under(entry.path)
            elif entry.name.endswith(".jsonl"):
                yield entry.path
