"""Imports one file: all of it is read and judged before any of it is stored."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO
from uuid import UUID

from django.db import DatabaseError

from sessions_app import archive
from sessions_app.archive import format, parsing, spooling
from sessions_app.importing import mirroring, text, zips
from sessions_app.refusals import Conflict, Invalid, Refused
from sessions_app.text import storable

SUFFIXES = (".json", ".jsonl", ".ndjson")
# Our own export is read into memory up to this size, and a few rows at a time above it.
WHOLE_EXPORT_BYTES = 2 * 1000**2


@dataclass(frozen=True)
class Imported:
    session_id: UUID
    # Why the file changed nothing, if that needs saying.
    remark: str = ""


Outcome = Imported | Refused


def files_under(path: Path) -> list[Path]:
    """A folder's JSON files at any depth, but for hidden ones. Any other path stands for itself."""
    if not path.is_dir():
        return [path]
    found = [
        file
        for file in sorted(path.rglob("*"))
        if is_wanted(str(file.relative_to(path))) and file.is_file()
    ]
    if not found:
        raise Invalid(f"{path}: This folder holds no {', '.join(SUFFIXES)} file.")
    return found


def is_wanted(relative: str) -> bool:
    path = Path(relative)
    return path.suffix.lower() in SUFFIXES and not any(p.startswith(".") for p in path.parts)


def import_file(path: Path, actor: str) -> list[Imported]:
    """Raises a `Refused` that begins with the path."""
    return _raising(outcomes_of_file(path, actor))


def import_stream(stream: IO[bytes], name: str, actor: str, size: int = 0) -> list[Imported]:
    """Raises a `Refused` that begins with `name`. The good files of a zip are stored even so."""
    return _raising(outcomes_of_stream(stream, name, actor, size))


def outcomes_of_file(path: Path, actor: str) -> list[Outcome]:
    try:
        with path.open("rb") as stream:
            return outcomes_of_stream(stream, str(path), actor, os.fstat(stream.fileno()).st_size)
    except OSError as error:
        return [Invalid(f"{path}: It cannot be read: {error.strerror}.")]


def outcomes_of_stream(stream: IO[bytes], name: str, actor: str, size: int = 0) -> list[Outcome]:
    """Each session that was read, and the refusal of each file that was not."""
    outcomes: list[Outcome] = []
    with _noting_refusal(name, outcomes), ExitStack() as cleanup:
        if not (size and stream.seekable()):
            copy = cleanup.enter_context(SpooledTemporaryFile(WHOLE_EXPORT_BYTES))
            stream, size = copy, _copy(stream, copy)
        if zips.opens_a_zip(_head(stream)):
            outcomes += _import_zip(stream, name, actor)
        else:
            outcomes += _import(stream, name, actor, size)
    return outcomes


def _raising(outcomes: list[Outcome]) -> list[Imported]:
    if refusals := [each for each in outcomes if isinstance(each, Refused)]:
        raise type(refusals[0])("\n".join(map(str, refusals)))
    return [each for each in outcomes if isinstance(each, Imported)]


@contextmanager
def _noting_refusal(name: str, outcomes: list[Outcome]) -> Iterator[None]:
    name = storable(name)
    try:
        yield
    except Refused as refusal:
        outcomes.append(type(refusal)(f"{name}: {refusal}"))
    except DatabaseError as error:
        outcomes.append(Conflict(f"{name}: The database did not take it ({error})."))
    except OSError as error:
        outcomes.append(Invalid(f"{name}: It cannot be read: {error.strerror or error}."))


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


def _import_zip(stream: IO[bytes], name: str, actor: str) -> list[Outcome]:
    outcomes: list[Outcome] = []
    with zips.open_zip(stream) as packed:
        members = [each for each in packed.infolist() if is_wanted(each.filename)]
        if not members:
            raise Invalid(f"This zip holds no {', '.join(SUFFIXES)} file.")
        zips.require_within_limits(members)
        # Our exports' names sort by age, so a tree comes before a subagent that was cut from it.
        for member in sorted(members, key=lambda each: each.filename):
            path = f"{name}/{member.filename}"
            with _noting_refusal(path, outcomes), zips.unpacked(packed, member) as file:
                outcomes += _import(file, path, actor, member.file_size)
    return outcomes


def _import(stream: IO[bytes], path: str, actor: str, size: int) -> list[Imported]:
    if size > WHOLE_EXPORT_BYTES and spooling.opens_an_export(_head(stream)):
        try:
            with spooling.read_export(stream) as export:
                return _restore(export, actor)
        except spooling.NotJson:
            if size > text.MAX_BYTES:
                raise
            stream.seek(0)  # Read whole, a fault is named by its line and column.
    text.require_size(size)
    content = stream.read(size + 1)
    values, suspect = text.json_values(content)
    if len(values) == 1 and archive.recognizes(values[0]):
        return _restore(parsing.parse(values[0]), actor)
    name = storable(Path(path).name)
    mirrors = mirroring.mirrors_in(text.storable_values(values, suspect), content, name)
    del values
    return [Imported(*each) for each in mirroring.store_all(mirrors, len(content), actor)]


def _restore(export: format.Export, actor: str) -> list[Imported]:
    remark = "This tree is already here, and was left as it is." if archive.is_here(export) else ""
    top, *below = archive.restore(export, actor)
    return [Imported(top, remark), *map(Imported, below)]
