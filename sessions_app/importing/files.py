"""Imports files. All of a file is read and judged before any of it is stored."""

import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, nullcontext, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path, PurePath
from tempfile import SpooledTemporaryFile
from typing import IO

from sessions_app import archive
from sessions_app.archive import format, parsing, spooling
from sessions_app.importing import choosing, mirroring, text, transcripts, zips
from sessions_app.importing.choosing import SUFFIXES as SUFFIXES
from sessions_app.importing.choosing import is_wanted as is_wanted
from sessions_app.importing.entries import Entry, Outcome, in_order, noting_refusal
from sessions_app.importing.entries import Imported as Imported
from sessions_app.importing.history import History
from sessions_app.refusals import Invalid, Refused
from sessions_app.text import storable

# Our own export is read into memory up to this size, and a few rows at a time above it.
WHOLE_EXPORT_BYTES = 2 * 1000**2
_NOT_OPENED = "It was not opened, since its name is one for credentials. Rename it if need be."


def files_under(path: Path) -> list[Path]:
    """A folder's JSON files at any depth, but for hidden ones. Any other path stands for itself.

    Of a tool's home, they are its transcripts alone.
    """
    if not path.is_dir():
        return [path]
    if not (found := choosing.chosen_on_disk(path)):
        raise Invalid(f"{path}: This folder holds no {', '.join(SUFFIXES)} file of a session.")
    return found


def entry_of(path: Path) -> Entry:
    entry = Entry(str(path), path.absolute(), partial(_open, path))
    with suppress(OSError):
        status = path.stat()
        entry.size, entry.modified = status.st_size, status.st_mtime
    for sidecar in choosing.sidecars_of(entry.path):
        entry.open_sidecar = partial(_open, Path(sidecar))
    return entry


def import_file(path: Path, actor: str) -> list[Imported]:
    """Raises a `Refused` that begins with the path."""
    return _raising(outcomes_of_file(path, actor))


def import_stream(stream: IO[bytes], name: str, actor: str, size: int = 0) -> list[Imported]:
    """Raises a `Refused` that begins with `name`. The good files of a zip are stored even so."""
    return _raising(outcomes_of_stream(stream, name, actor, size))


def outcomes_of_file(path: Path, actor: str) -> list[Outcome]:
    return list(Import([entry_of(path)], actor))


def outcomes_of_stream(stream: IO[bytes], name: str, actor: str, size: int = 0) -> list[Outcome]:
    return list(Import([Entry(name, PurePath(name), lambda: nullcontext(stream), size)], actor))


class Import:
    """Gives each session that was read, and the refusal of each file that was not, as it goes."""

    def __init__(self, entries: Iterable[Entry], actor: str, files_before: int = 0) -> None:
        """`files_before`: how many of the same import are left to other processes first."""
        self._entries, self._actor = list(entries), actor
        self._history = History(actor, files_before)
        self._is_one_file = len(self._entries) == 1 and not files_before
        self._opened = 0
        # In files. It grows when a zip is opened.
        self.total = len(self._entries)

    @property
    def done(self) -> int:
        return self._opened - len(self._history)

    def __iter__(self) -> Iterator[Outcome]:
        yield from self._each(self._entries, in_zip=False)
        yield from self._history.store()

    def _each(self, entries: list[Entry], in_zip: bool) -> Iterator[Outcome]:
        for entry in in_order(entries):
            outcomes: list[Outcome] = []
            with noting_refusal(entry.name, outcomes), ExitStack() as cleanup:
                self._opened += 1
                stream, entry = _opened(entry, cleanup)
                if not in_zip and zips.opens_a_zip(_head(stream)):
                    members = zips.entries_in(cleanup.enter_context(zips.open_zip(stream)), entry)
                    self.total, self._opened = self.total + len(members) - 1, self._opened - 1
                    yield from self._each(members, in_zip=True)
                else:
                    outcomes += self._import(stream, entry)
            yield from outcomes

    def _import(self, stream: IO[bytes], entry: Entry) -> list[Outcome]:
        if not entry.size and choosing.is_transcript(entry.path):
            return self._gather(transcripts.Read(None), entry)
        if entry.size > WHOLE_EXPORT_BYTES and spooling.opens_an_export(_head(stream)):
            try:
                with spooling.read_export(stream) as export:
                    return self._restore(export, entry)
            except spooling.NotJson:
                if entry.size > text.MAX_BYTES:
                    raise
                stream.seek(0)  # Read whole, a fault is named by its line and column.
        if read := transcripts.from_lines(stream, entry):
            return self._gather(read, entry)
        text.require_size(entry.size)
        content = stream.read(entry.size + 1)
        values, suspect = text.json_values(content)
        if len(values) == 1 and archive.recognizes(values[0]):
            return self._restore(parsing.parse(values[0]), entry)
        values = text.storable_values(values, suspect)
        if read := transcripts.from_values(values, content, entry):
            return self._gather(read, entry)
        mirrors = mirroring.mirrors_in(values, content, storable(entry.path.name))
        del values
        stored = mirroring.store_all(mirrors, len(content), self._actor)
        return [Imported(*each, entry.name) for each in stored]

    def _gather(self, read: transcripts.Read, entry: Entry) -> list[Outcome]:
        if read.mirror:
            mirror = replace(read.mirror, file_name=storable(entry.path.name))
            return self._history.add(entry, mirror, read.remark)
        # Every home has sessions that were opened and closed again.
        if read.remark or (self._is_one_file and self.total == 1):
            raise Invalid(
                f"This transcript holds no prompt, or lacks its first rows. {read.remark}".rstrip()
            )
        return []

    def _restore(self, export: format.Export, entry: Entry) -> list[Outcome]:
        is_here = archive.is_here(export)
        remark = "This tree is already here, and was left as it is." if is_here else ""
        top, *below = archive.restore(export, self._actor)
        return [Imported(top, remark, entry.name), *map(Imported, below)]


def _open(path: Path) -> IO[bytes]:
    if choosing.is_credentials(Path(os.path.realpath(path))):
        raise Invalid("It was not opened, since a link leads from it to credentials.")
    return path.open("rb")


def _raising(outcomes: list[Outcome]) -> list[Imported]:
    if refusals := [each for each in outcomes if isinstance(each, Refused)]:
        raise type(refusals[0])("\n".join(map(str, refusals)))
    return [each for each in outcomes if isinstance(each, Imported)]


def _opened(entry: Entry, cleanup: ExitStack) -> tuple[IO[bytes], Entry]:
    """A stream that can be read twice, and the entry with its size."""
    if choosing.is_credentials(entry.path):
        raise Invalid(_NOT_OPENED)
    stream = cleanup.enter_context(entry.open())
    if entry.size and stream.seekable():
        return stream, entry
    copy = cleanup.enter_context(SpooledTemporaryFile(WHOLE_EXPORT_BYTES))  # noqa: SIM115
    return copy, replace(entry, size=_copy(stream, copy))


def _copy(pipe: IO[bytes], file: IO[bytes]) -> int:
    """A pipe has no size, and cannot be read twice."""
    data = pipe.read(WHOLE_EXPORT_BYTES)
    may_be_large = zips.opens_a_zip(data) or spooling.opens_an_export(data)
    size = 0
    while data:
        size += file.write(data)
        text.require_size(size, text.MAX_UPLOAD_BYTES if may_be_large else text.MAX_BYTES)
        data = pipe.read(WHOLE_EXPORT_BYTES)
    file.seek(0)
    return size


def _head(stream: IO[bytes]) -> bytes:
    start, head = stream.tell(), stream.read(200)
    stream.seek(start)
    return head
