"""Loads a session's timeline, or a stretch of it, in a fixed number of queries.

Rows are read from the outside in (session, turns, attempts, parts), so whatever changes meanwhile,
nothing settled ever holds something open, and every such change has a later event number.
"""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from django.db.models import Count, F, Q, QuerySet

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


@dataclass
class Timeline:
    turns: list[TurnView]
    # Notes that no request has carried yet.
    waiting_notes: list[NoteView]
    # Pass it as `before` to read on towards the start. None once the start is included.
    earlier: int | None


def sessions_for_reading() -> QuerySet[Session]:
    return Session.objects.for_reading()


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
    may_have_failures: bool = True,
) -> Timeline:
    """The attempts at positions from `since` up to `before`, or the last `limit` of them, in
    their turns. Without `before`, the queue and the waiting notes come too. Without
    `streamed`, open parts lack their text so far, for a reader who has it from the feed. A reader
    who knows that no call has failed saves a query with `may_have_failures`."""
    earlier = _start_of_last(_stretch(session.pk, since, before), limit) if limit else None
    since = earlier or since

    turns = list(_turns(session.pk, since or None, before))
    resumed_by = {turn.pk: turn.resume_id for turn in turns if turn.resume_id}
    failed = _failures_by_turn(session) if may_have_failures else {}
    # Chunks first: a part that closes in between has its text, where the other order loses it.
    chunks = _streamed(session) if streamed else {}
    notes = _notes(session, since)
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
    attempts = list(_stretch(session.pk, since, None))
    parts = Part.objects.filter(attempt__in=[attempt.pk for attempt in attempts])
    return attempts, list(parts.order_by("index"))


def _failures_by_turn(session: Session) -> dict[UUID, int]:
    return dict(failed_calls(session).values_list("attempt__turn").annotate(Count("pk")))


def _stretch(session_id: UUID, since: int, before: int | None) -> QuerySet[Attempt]:
    attempts = Attempt.objects.filter(session=session_id, position__gte=since).order_by("position")
    return attempts if before is None else attempts.filter(position__lt=before)


def _start_of_last(stretch: QuerySet[Attempt], limit: int) -> int | None:
    """None if nothing comes before them."""
    edge = list(stretch.reverse().values_list("position", flat=True)[limit - 1 : limit + 1])
    return edge[0] if len(edge) == 2 else None


def _turns(session_id: UUID, since: int | None, before: int | None) -> QuerySet[Any]:
    turns = Turn.objects.filter(session=session_id).annotate(resume_id=F("resumed_by"))
    if since is not None:
        # The stretch may begin in the middle of a turn.
        first = _stretch(session_id, since, None)
        wanted = Q(pk__in=first.values("turn_id")[:1]) | Q(position__gte=since)
        turns = turns.filter(wanted | Q(ended_at=None) if before is None else wanted)
    if before is not None:
        turns = turns.filter(position__lt=before)
    return turns.order_by(F("position").asc(nulls_last=True), "created_at", "pk")


def _recent_notes(session_id: UUID, since: int) -> QuerySet[Note]:
    recent = Q(attempt=None) | Q(attempt__position__gte=since)
    return Note.objects.filter(recent, session=session_id).order_by("created_at")


def _parts(session_id: UUID, first: Attempt, last: Attempt) -> QuerySet[Part]:
    positions = (first.position, last.position)
    parts = Part.objects.filter(attempt__session=session_id, attempt__position__range=positions)
    return parts.defer("replay", "raw_arguments").order_by("index")


def _notes(session: Session, since: int) -> dict[UUID | None, list[NoteView]]:
    """By the attempt that first carried them."""
    notes: dict[UUID | None, list[NoteView]] = defaultdict(list)
    for note in _recent_notes(session.pk, since):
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
    attempts = list(_stretch(session.pk, since, before))
    last_in_turn = {attempt.turn_id: attempt.pk for attempt in attempts}
    if before is not None:
        later = _stretch(session.pk, before, None)
        last_in_turn.update(later.values_list("turn_id", "pk")[:1])

    parts = _part_views(_parts(session.pk, attempts[0], attempts[-1]), chunks) if attempts else {}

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
    parts: QuerySet[Part], chunks: dict[UUID, list[str]]
) -> dict[UUID, list[TextView | ToolView]]:
    views: dict[UUID, list[TextView | ToolView]] = defaultdict(list)
    for part in parts:
        views[part.attempt_id].append(part_view(part, "".join(chunks.get(part.pk, ()))))
    return views
