"""Loads a session's timeline, or a stretch of it, in a fixed number of queries.

Rows are read from the outside in (session, turns, attempts, parts), so whatever changes meanwhile,
nothing settled ever holds something open, and every such change has a later event number.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from django.db.models import QuerySet

from sessions_app import sql
from sessions_app.models import Attempt, Chunk, Note, Part, Session, Turn
from sessions_app.timeline.views import (
    AttemptView,
    NoteView,
    TextView,
    ToolView,
    TurnView,
    part_view,
)
from sessions_app.vocabulary import OWN_PURPOSES, ToolState

# Takes a session, a first position, and the position after the last.
_STRETCH = "WHERE session_id = %s AND position >= %s AND position < %s"
_END = 2**31


@dataclass
class Timeline:
    turns: list[TurnView]
    # Notes that no request has carried yet.
    waiting_notes: list[NoteView]
    # Pass it as `before` to read on towards the start. None once the start is included.
    earlier: int | None


def sessions_for_reading() -> QuerySet[Session]:
    return Session.objects.for_reading()


def sessions_where(clause: str, *parameters: Any) -> list[Session]:
    """As `sessions_for_reading` gives them. Call it inside `one_moment`."""
    sessions = sql.fetch(Session, f"WHERE {clause}", *parameters, defer=("system_prompt",))
    if current := {s.current_turn_id: s for s in sessions if s.current_turn_id}:
        for turn in sql.fetch(Turn, f"WHERE id {sql.one_of(current)}", *current, defer=("prompt",)):
            current[turn.pk].current_turn = turn
    return sessions


def failed_calls(session: Session) -> QuerySet[Part]:
    """The model's that ran and failed. One that was not run, or was cut off, has not failed."""
    failed = Part.objects.filter(session=session.pk, state=ToolState.FAILED)
    return failed.exclude(attempt__purpose__in=OWN_PURPOSES)


def read(
    session: Session,
    *,
    since: int = 0,
    before: int | None = None,
    limit: int | None = None,
    streamed: bool = True,
    failed: dict[UUID, int] | None = None,
) -> Timeline:
    """The attempts at positions from `since` up to `before`, or the last `limit` of them, in
    their turns. Without `before`, the queue and the waiting notes come too. Without
    `streamed`, open parts lack their text so far, for a reader who has it from the feed. A reader
    who has `failures_by_turn` already saves a query with `failed`."""
    earlier = _start_of_last(session.pk, since, before, limit) if limit else None
    since = earlier or since

    turns = _turns(session.pk, since, before)
    resumed_by = _resumed_by(turns, has_later_turns=before is not None)
    failed = failures_by_turn(session) if failed is None else failed
    # Chunks first: a part that closes in between has its text, where the other order loses it.
    chunks = _streamed(session) if streamed else {}
    notes = notes_since(session, since)
    attempts = _attempt_views(session, since, before, set(resumed_by), chunks, notes)
    is_holding = not any(turn.is_open and turn.position is not None for turn in turns)
    return Timeline(
        turns=[
            TurnView.of(
                turn,
                is_holding and turn.position is None,
                resumed_by.get(turn.pk),
                attempts[turn.pk],
                failed.get(turn.pk, 0),
            )
            for turn in turns
        ],
        waiting_notes=notes[None] if before is None else [],
        earlier=earlier,
    )


def rows_since(session: Session, since: int) -> tuple[list[Attempt], list[Part]]:
    """The attempts from a position on, and their parts."""
    attempts = _stretch(session.pk, since, None)
    return attempts, _parts(session.pk, attempts)


def failures_by_turn(session: Session) -> dict[UUID, int]:
    """Counts `failed_calls`."""
    # The state is spelled out, or SQLite could not tell that its index of failed calls applies.
    clause = f"""JOIN sessions_app_part AS part ON part.attempt_id = sessions_app_attempt.id
        WHERE part.session_id = %s AND part.state = '{ToolState.FAILED}'
        AND purpose NOT {sql.one_of(OWN_PURPOSES)}"""
    found = sql.values(Attempt, ("turn_id",), clause, session.pk, *OWN_PURPOSES)
    return Counter(turn_id for (turn_id,) in found)


def _stretch(session_id: UUID, since: int, before: int | None) -> list[Attempt]:
    end = _END if before is None else before
    return sql.fetch(Attempt, f"{_STRETCH} ORDER BY position", session_id, since, end)


def _start_of_last(session_id: UUID, since: int, before: int | None, limit: int) -> int | None:
    """None if nothing comes before them."""
    clause = f"{_STRETCH} ORDER BY position DESC LIMIT 2 OFFSET %s"
    end = _END if before is None else before
    edge = sql.values(Attempt, ("position",), clause, session_id, since, end, limit - 1)
    return edge[0][0] if len(edge) == 2 else None


def _turns(session_id: UUID, since: int, before: int | None) -> list[Turn]:
    clause = "WHERE session_id = %s"
    parameters: list[Any] = [session_id]
    if since:
        # The stretch may begin in the middle of a turn.
        first = f"SELECT turn_id FROM sessions_app_attempt {_STRETCH} ORDER BY position LIMIT 1"
        or_open = "OR ended_at IS NULL" if before is None else ""
        clause += f" AND (id IN ({first}) OR position >= %s {or_open})"
        parameters += [session_id, since, _END, since]
    if before is not None:
        clause += " AND position < %s"
        parameters.append(before)
    return sql.fetch(Turn, f"{clause} ORDER BY position NULLS LAST, created_at, id", *parameters)


def _resumed_by(turns: list[Turn], has_later_turns: bool) -> dict[UUID, UUID]:
    """For each turn that was resumed, the turn that did so. That one always comes later."""
    found = {turn.resumes_id: turn.pk for turn in turns if turn.resumes_id}
    if has_later_turns and turns:
        resumes = Turn.objects.filter(session=turns[0].session_id, resumes__isnull=False)
        found.update(resumes.values_list("resumes", "pk"))
    return found


def _parts(session_id: UUID, attempts: list[Attempt], defer: sql.Names = ()) -> list[Part]:
    if not attempts:
        return []
    clause = (
        f'WHERE attempt_id IN (SELECT id FROM sessions_app_attempt {_STRETCH}) ORDER BY "index"'
    )
    span = attempts[0].position, attempts[-1].position + 1
    return sql.fetch(Part, clause, session_id, *span, defer=defer)


def notes_since(session: Session, since: int) -> dict[UUID | None, list[NoteView]]:
    """By the attempt that first carried them."""
    carried_at = "SELECT position FROM sessions_app_attempt AS a WHERE a.id = attempt_id"
    clause = f"WHERE session_id = %s AND (attempt_id IS NULL OR ({carried_at}) >= %s)"
    notes: dict[UUID | None, list[NoteView]] = defaultdict(list)
    for note in sql.fetch(Note, f"{clause} ORDER BY created_at", session.pk, since):
        notes[note.attempt_id].append(NoteView.of(note))
    return notes


def _attempt_views(
    session: Session,
    since: int,
    before: int | None,
    resumed: set[UUID],
    chunks: dict[UUID, list[str]],
    notes: dict[UUID | None, list[NoteView]],
) -> dict[UUID, list[AttemptView]]:
    attempts = _stretch(session.pk, since, before)
    last_in_turn = {attempt.turn_id: attempt.pk for attempt in attempts}
    if before is not None:
        later = f"{_STRETCH} ORDER BY position LIMIT 1"
        last_in_turn.update(sql.values(Attempt, ("turn_id", "id"), later, session.pk, before, _END))

    parts = _part_views(_parts(session.pk, attempts, ("replay", "raw_arguments")), chunks)

    views: dict[UUID, list[AttemptView]] = defaultdict(list)
    for attempt in attempts:
        followed = last_in_turn[attempt.turn_id] != attempt.pk
        views[attempt.turn_id].append(
            AttemptView.of(
                attempt, followed, attempt.turn_id in resumed, notes[attempt.pk], parts[attempt.pk]
            )
        )
    return views


def _streamed(session: Session) -> dict[UUID, list[str]]:
    streamed: dict[UUID, list[str]] = defaultdict(list)
    chunks = Chunk.objects.filter(part__session=session, part__ended_at=None).order_by("offset")
    for part_id, text in chunks.values_list("part_id", "text"):
        streamed[part_id].append(text)
    return streamed


def _part_views(
    parts: list[Part], chunks: dict[UUID, list[str]]
) -> dict[UUID, list[TextView | ToolView]]:
    views: dict[UUID, list[TextView | ToolView]] = defaultdict(list)
    for part in parts:
        views[part.attempt_id].append(part_view(part, "".join(chunks.get(part.pk, ()))))
    return views
