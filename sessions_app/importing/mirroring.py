"""Stores the sessions in another tool's file, unless a later state of them is here."""

from contextlib import ExitStack, nullcontext
from dataclasses import replace
from datetime import datetime
from functools import partial
from io import BytesIO
from pathlib import PurePath
from typing import Any
from uuid import UUID

from django.db import transaction
from django.db.models import Max

from sessions_app.importing import text, transcripts
from sessions_app.importing.entries import Entry
from sessions_app.lifecycle.change import changing_session
from sessions_app.mirrors import bulk, rows, servers, sources, writer
from sessions_app.mirrors.difference import Difference
from sessions_app.mirrors.transcripts.reading import Format
from sessions_app.mirrors.writer import Mirror
from sessions_app.models import Original, Session
from sessions_app.vocabulary import AttemptState

# A file up to this size is stored in one transaction, whatever it holds.
_SMALL_BYTES = 200_000
_LATER = "The same or a later state of this session is already here, and was kept."
_EXCERPT = "This list holds only a part of the session that is already here, which was kept."


def mirrors_in(values: list[Any], content: bytes, name: str) -> list[Mirror]:
    readers = (s for s in sources.able_to(sources.Ability.IMPORT) if not isinstance(s, Format))
    source = next((each for each in readers if each.recognizes(values)), None)
    if source is None:
        raise sources.unrecognized("JSON value 1" if values[1:] else "The top level", values[0])
    mirrors = [replace(each, file_name=name) for each in source.read(values)]
    # Where sessions share a file, a copy of it for each would cost their number times its size.
    return mirrors if mirrors[1:] else [replace(mirrors[0], original=lambda: content)]


def store_all(mirrors: list[Mirror], size: int, actor: str) -> list[tuple[UUID, str]]:
    """All of them or none. Each id comes with why the file changed nothing, if it needs saying."""
    if size <= _SMALL_BYTES:
        with transaction.atomic():
            return [_store(mirror, actor) for mirror in mirrors]
    with ExitStack() as undo:
        stored = [_store(mirror, actor, undo) for mirror in mirrors]
        undo.pop_all()
    return stored


def _store(mirror: Mirror, actor: str, undo: ExitStack | None = None) -> tuple[UUID, str]:
    known = writer.find(mirror.transcript)
    if known is None:
        if undo:
            undo.callback(writer.remove, writer.new_session_id(mirror.transcript))
        return bulk.write_many([mirror], actor)[0], ""
    # In one transaction the lock lasts until the write, so no other import can come between.
    with nullcontext() if undo else changing_session(known.pk):
        was = Original.objects.filter(session=known).first()
        if remark := _why_kept(mirror, known, was):
            return known.pk, remark
    if undo and was:
        undo.callback(_put_back, was, mirror, actor)
    return writer.write(mirror, actor), ""


def _why_kept(mirror: Mirror, known: Session, was: Original | None) -> str:
    if servers.configured(known.watch):
        return f"It is watched on {known.watch}, which keeps it up to date."
    as_of = writer.as_of(mirror.transcript)
    # A bare list of messages does not say when the session itself last changed.
    is_list = not mirror.transcript.created
    if was and (was.as_of >= as_of if was.witnessed else was.as_of > as_of and not is_list):
        return _LATER
    lacks = Difference(known.pk, mirror.turns)
    if _last_work_in(mirror) < _last_work_stored(known):
        # Either it is older, or a person has undone those turns at the source. An export may
        # also leave out a reply that is unfinished, and that is not undoing it.
        cut = known.attempts.filter(state=AttemptState.ABORTED).exclude(turn__in=lacks.gone_turns)
        omits = not set(lacks.gone_attempts).isdisjoint(cut.values_list("pk", flat=True))
        if is_list or omits or as_of <= (was.as_of if was else _last_work_stored(known)):
            return _LATER
    return _EXCERPT if is_list and lacks.gone_turns and _starts_late(mirror, known) else ""


def _starts_late(mirror: Mirror, known: Session) -> bool:
    return known.turns.filter(created_at__lt=rows.moment(mirror.turns[0].created_at)).exists()


def _last_work_in(mirror: Mirror) -> datetime:
    times = [turn.created_at for turn in mirror.turns]
    for attempt in (attempt for turn in mirror.turns for attempt in turn.attempts):
        times += [attempt.started_at, *(part.started_at or 0 for part in attempt.parts)]
        times += [attempt.ended_at or 0] if attempt.state == AttemptState.COMPLETED else []
    return rows.moment(max(times, default=0))


def _last_work_stored(known: Session) -> datetime:
    """The end of what was cut does not count: it may be when Turnwatch found it so."""
    completed = known.attempts.filter(state=AttemptState.COMPLETED)
    times = [
        known.turns.aggregate(last=Max("created_at"))["last"],
        known.attempts.aggregate(last=Max("started_at"))["last"],
        known.parts.aggregate(last=Max("started_at"))["last"],
        completed.aggregate(last=Max("ended_at"))["last"],
    ]
    return max(filter(None, times), default=rows.moment(0))


def _put_back(was: Original, failed: Mirror, actor: str) -> None:
    latest = max(was.as_of, writer.as_of(failed.transcript))
    if Original.objects.filter(pk=was.pk, as_of__gt=latest).exists():
        return  # Another import has stored a later state meanwhile.
    if mirror := _read_again(was):
        writer.write(replace(mirror, file_name=was.file_name), actor)


def _read_again(was: Original) -> Mirror | None:
    content = was.content
    entry = Entry(was.file_name, PurePath(was.file_name), partial(BytesIO, content))
    if read := transcripts.from_lines(BytesIO(content), entry):
        return read.mirror
    values = text.storable_values(*text.json_values(content))
    read = transcripts.from_values(values, content, entry)
    return read.mirror if read else mirrors_in(values, content, was.file_name)[0]
