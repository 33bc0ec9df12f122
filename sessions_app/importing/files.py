"""Imports one file: all of it is read and judged before any of it is stored."""

import os
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Any
from uuid import UUID

from django.conf import settings
from django.db import DatabaseError, transaction
from django.db.models import Q

from sessions_app import archive
from sessions_app.importing import text
from sessions_app.mirrors import rows, sources, writer
from sessions_app.models import Original, Session
from sessions_app.refusals import Conflict, Invalid, Refused
from sessions_app.text import storable

SUFFIXES = (".json", ".jsonl", ".ndjson")
# A file up to this size is stored in one transaction, whatever it holds.
_SMALL_BYTES = 200_000


@dataclass(frozen=True)
class Imported:
    session_id: UUID
    # Why the file changed nothing, if that needs saying.
    remark: str = ""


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
    try:
        with path.open("rb") as stream:
            return import_stream(stream, str(path), actor, os.fstat(stream.fileno()).st_size)
    except OSError as error:
        raise Invalid(f"{path}: It cannot be read: {error.strerror}.") from None


def import_stream(stream: IO[bytes], name: str, actor: str, size: int = 0) -> list[Imported]:
    """Raises a `Refused` that begins with `name`."""
    try:
        text.require_size(size)
        content = stream.read(size + 1) if size else stream.read(text.MAX_BYTES + 1)
        text.require_size(len(content))
        return _import(content, storable(Path(name).name), actor)
    except Refused as refusal:
        raise type(refusal)(f"{storable(name)}: {refusal}") from None
    except DatabaseError as error:
        raise Conflict(f"{storable(name)}: The database did not take it ({error}).") from error


def _import(content: bytes, name: str, actor: str) -> list[Imported]:
    values, suspect = text.json_values(content)
    if len(values) == 1 and archive.recognizes(values[0]):
        is_here = archive.is_here(values[0])
        remark = "This tree is already here, and was left as it is." if is_here else ""
        top, *below = archive.restore(values[0], actor)
        return [Imported(top, remark), *map(Imported, below)]
    mirrors = _mirrors(text.storable_values(values, suspect), content, name)
    del values
    if len(content) <= _SMALL_BYTES:
        with transaction.atomic():
            return [_store(mirror, actor) for mirror in mirrors]
    with ExitStack() as undo:
        imported = [_store(mirror, actor, undo) for mirror in mirrors]
        undo.pop_all()
    return imported


def _mirrors(values: list[Any], content: bytes, name: str) -> list[writer.Mirror]:
    readers = sources.able_to(sources.Ability.IMPORT)
    source = next((each for each in readers if each.recognizes(values)), None)
    if source is None:
        raise sources.unrecognized("JSON value 1" if values[1:] else "The top level", values[0])
    mirrors = [replace(each, file_name=name) for each in source.read(values)]
    # Where sessions share a file, a copy of it for each would cost their number times its size.
    return mirrors if mirrors[1:] else [replace(mirrors[0], original=lambda: content)]


def _store(mirror: writer.Mirror, actor: str, undo: ExitStack | None = None) -> Imported:
    known = writer.find(mirror.transcript)
    was = Original.objects.filter(session=known).first() if known else None
    if known and any(known.watch == watch.name for watch in settings.TURNWATCH.watch):
        return Imported(known.pk, f"It is watched on {known.watch}, which keeps it up to date.")
    if known and was and _is_outdated(mirror, known, was):
        return Imported(known.pk, "A later state of this session is already here, and was kept.")
    if undo and was:
        undo.callback(_put_back, was, actor)
    elif undo and not known:
        undo.callback(writer.remove, writer.new_session_id(mirror.transcript))
    return Imported(writer.write(mirror, actor))


def _is_outdated(mirror: writer.Mirror, known: Session, was: Original) -> bool:
    """A file with no info is dated by its messages, so it is compared with theirs."""
    as_of = rows.moment(max(mirror.transcript.times()))
    if mirror.transcript.created:
        return as_of < was.as_of
    return known.turns.filter(Q(created_at__gt=as_of) | Q(ended_at__gt=as_of)).exists()


def _put_back(was: Original, actor: str) -> None:
    values = text.storable_values(*text.json_values(was.content))
    writer.write(_mirrors(values, was.content, was.file_name)[0], actor)
