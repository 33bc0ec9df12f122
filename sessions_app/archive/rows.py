"""The rows that an export stands for, each after those that it refers to."""

from collections.abc import Iterable, Iterator
from typing import Any, TypeVar
from uuid import UUID

import msgspec
from django.db.models import Model
from msgspec import Struct

from sessions_app import models, tools
from sessions_app.archive import batches, format
from sessions_app.models.snapshots import Snapshots
from sessions_app.vocabulary import PartType

Stored = TypeVar("Stored", bound=Model)
Entry = TypeVar("Entry")

UNFINISHED = "The session was exported before a call's last snapshot was taken."
_BYTES_PER_BATCH = 2 * 1024 * 1024


def session_rows(export: format.Export) -> list[models.Session]:
    depths: dict[UUID | None, int] = {None: -1}
    unset: dict[str, Any] = {
        "source": batches.IMPORTING,
        "external_id": "",
        "current_turn_id": None,
    }
    rows = []
    for entry in export.sessions:
        depth = depths[entry.id] = depths[entry.parent_id] + 1
        rows.append(
            _row(models.Session, entry, root_id=export.sessions[0].id, depth=depth, **unset)
        )
    return rows


def content_rows(session: format.Session) -> Iterator[list[Model]]:
    """Short lists, each of one table. They refer only to this session's rows and its parent's."""
    own = {"session_id": session.id}
    for turns in _in_batches(_without_attempts(turn) for turn in session.turns):
        yield [_turn(turn, session) for turn in turns]
    for attempts in _in_batches(
        (turn.id, each) for turn in session.turns for each in turn.attempts
    ):
        yield from _attempt_rows(session.id, attempts)
    yield [
        _row(models.Delivery, turn.delivery, child_turn_id=turn.id)
        for turn in session.turns
        if turn.delivery
    ]
    tables: list[tuple[type[Model], Iterable[Struct], dict[str, Any]]] = [
        (models.OutputPiece, session.output_pieces, {}),
        (models.RequestBlock, session.request_blocks, own),
        (models.Note, session.notes, own),
        (models.Event, session.events, own),
        (models.Original, [session.original] if session.original else [], own),
    ]
    for model, entries, links in tables:
        for some in _in_batches(entries):
            yield [_row(model, entry, **links) for entry in some]
    if snapshots := session.snapshots:
        changes = msgspec.to_builtins(snapshots.changes)
        yield [_row(Snapshots, snapshots, root_id=session.id, changes=changes)]


def searchable_texts(session: format.Session) -> list[str]:
    """Its prompts, its replies and what each call was about."""
    texts = [turn.prompt for turn in session.turns]
    for part in (p for turn in session.turns for a in turn.attempts for p in a.parts):
        if part.type == PartType.TOOL:
            texts.append(_row(models.Part, part).subject)
        elif part.type in (PartType.TEXT, PartType.REFUSAL):
            texts.append(part.text)
    return texts


def _in_batches(entries: Iterable[Entry]) -> Iterator[list[Entry]]:
    batch: list[Entry] = []
    size = 0
    for entry in entries:
        batch.append(entry)
        size += len(msgspec.msgpack.encode(entry))
        if len(batch) >= batches.ROWS_PER_BATCH or size >= _BYTES_PER_BATCH:
            yield batch
            batch, size = [], 0
    yield batch


def _attempt_rows(
    session_id: UUID, attempts: list[tuple[UUID, format.Attempt]]
) -> Iterator[list[Model]]:
    parts = [_part(part, session_id, a.id) for _, a in attempts for part in a.parts]
    chunks = [_take_streamed(part) for part in parts if part.ended_at is None]
    yield [_row(models.Attempt, a, turn_id=turn, session_id=session_id) for turn, a in attempts]
    yield [*parts]
    yield [chunk for chunk in chunks if chunk.text]
    yield [_row(models.Capture, a.capture, attempt_id=a.id) for _, a in attempts if a.capture]


def _without_attempts(turn: format.Turn) -> format.Turn:
    return msgspec.structs.replace(turn, attempts=[])


def _turn(entry: format.Turn, session: format.Session) -> models.Turn:
    turn = _row(models.Turn, entry, session_id=session.id)
    if turn.is_open:
        # Its lease, if it had one, is long over.
        turn.lease_expires_at = turn.created_at
    return turn


def _part(entry: format.Part, session_id: UUID, attempt_id: UUID) -> models.Part:
    part = _row(models.Part, entry, session_id=session_id, attempt_id=attempt_id)
    if files := entry.files:
        # No worker here can finish what was left open there.
        if files.changes is None and not files.unknown:
            files = msgspec.structs.replace(files, unknown=UNFINISHED)
        if not files.reverted_at:
            files = msgspec.structs.replace(files, reverted_by="")
        part.files = files.as_json()
    if part.type == PartType.TOOL and not part.effect:
        part.effect = tools.effect_of(part.name)
    return part


def _take_streamed(part: models.Part) -> models.Chunk:
    """The lifecycle looks for an open part's text in its chunks."""
    chunk = models.Chunk(part_id=part.pk, offset=0, text=part.text + part.output)
    part.text = part.output = ""
    return chunk


def _row(model: type[Stored], entry: Struct, **more: Any) -> Stored:
    columns = (column.attname for column in model._meta.concrete_fields)
    return model(**{name: getattr(entry, name) for name in columns if hasattr(entry, name)} | more)
