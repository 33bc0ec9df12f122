"""The rows that an export stands for, each after those that it refers to."""

from collections.abc import Iterator
from typing import Any, TypeVar
from uuid import UUID

from django.db.models import Model
from msgspec import Struct
from msgspec.structs import asdict

from sessions_app import models
from sessions_app.archive import format
from sessions_app.archive.batches import IMPORTING
from sessions_app.vocabulary import PartType

Stored = TypeVar("Stored", bound=Model)

_NESTED = {"turns", "notes", "events", "request_blocks", "attempts", "delivery", "parts", "capture"}


def session_rows(export: format.Export) -> list[models.Session]:
    depths: dict[UUID | None, int] = {None: -1}
    unset: dict[str, Any] = {"source": IMPORTING, "external_id": "", "current_turn_id": None}
    rows = []
    for entry in export.sessions:
        depth = depths[entry.id] = depths[entry.parent_id] + 1
        rows.append(
            _row(models.Session, entry, root_id=export.sessions[0].id, depth=depth, **unset)
        )
    return rows


def content_rows(session: format.Session) -> Iterator[list[Model]]:
    """One list for each table. They refer only to this session's rows and to its parent's."""
    own = {"session_id": session.id}
    attempts = [(turn, attempt) for turn in session.turns for attempt in turn.attempts]
    parts = [
        _row(models.Part, part, attempt_id=attempt.id, **own)
        for _, attempt in attempts
        for part in attempt.parts
    ]
    chunks = [_take_streamed(part) for part in parts if part.ended_at is None]
    yield [_turn(turn, session) for turn in session.turns]
    yield [_row(models.Attempt, attempt, turn_id=turn.id, **own) for turn, attempt in attempts]
    yield [*parts]
    yield [chunk for chunk in chunks if chunk.text]
    yield [_row(models.Capture, a.capture, attempt_id=a.id) for _, a in attempts if a.capture]
    yield [_row(models.RequestBlock, block, **own) for block in session.request_blocks]
    yield [
        _row(models.Delivery, turn.delivery, child_turn_id=turn.id)
        for turn in session.turns
        if turn.delivery
    ]
    yield [_row(models.Note, note, **own) for note in session.notes]
    yield [_row(models.Event, event, **own) for event in session.events]


def searchable_texts(session: format.Session) -> list[str]:
    texts = [turn.prompt for turn in session.turns]
    for part in (p for turn in session.turns for a in turn.attempts for p in a.parts):
        if part.type == PartType.TOOL:
            given = models.Part(arguments=part.arguments).input or {}
            texts.append(str(given.get("command", "")))
        elif part.type in (PartType.TEXT, PartType.REFUSAL):
            texts.append(part.text)
    return texts


def _turn(entry: format.Turn, session: format.Session) -> models.Turn:
    turn = _row(models.Turn, entry, session_id=session.id)
    if turn.is_open:
        # Its lease, if it had one, is long over.
        turn.lease_expires_at = turn.created_at
    return turn


def _take_streamed(part: models.Part) -> models.Chunk:
    """The lifecycle looks for an open part's text in its chunks."""
    chunk = models.Chunk(part_id=part.pk, offset=0, text=part.text + part.output)
    part.text = part.output = ""
    return chunk


def _row(model: type[Stored], entry: Struct, **more: Any) -> Stored:
    fields = {name: value for name, value in asdict(entry).items() if name not in _NESTED}
    return model(**fields | more)
