"""Loads a session's timeline, or a stretch of it, in a fixed number of queries.

Rows are read from the outside in (session, turns, attempts, parts), so whatever changes meanwhile,
nothing settled ever holds something open, and every such change has a later event number.
"""

from collections import defaultdict
from dataclasses import dataclass
from uuid import UUID

from django.db.models import F, Q, QuerySet

from sessions_app.models import Attempt, Chunk, Part, Session, Turn
from sessions_app.timeline.views import (
    AttemptView,
    NoteView,
    TextView,
    ToolView,
    TurnView,
    part_view,
)


@dataclass
class Timeline:
    turns: list[TurnView]
    # Notes that no request has carried yet.
    waiting_notes: list[NoteView]
    # Pass it as `before` to read on towards the start. None once the start is included.
    earlier: int | None


def sessions_for_reading() -> QuerySet[Session]:
    return Session.objects.select_related("current_turn").defer(
        "system_prompt", "current_turn__prompt"
    )


def read(
    session: Session,
    *,
    since: int = 0,
    before: int | None = None,
    limit: int | None = None,
    streamed: bool = True,
) -> Timeline:
    """The attempts at positions from `since` up to `before`, or the last `limit` of them, in
    their turns. Without `before`, the queue and the waiting notes come too. Without
    `streamed`, open parts lack their text so far, for a reader who has it from the feed."""
    stretch = Attempt.objects.filter(session=session, position__gte=since).order_by("-position")
    if before is not None:
        stretch = stretch.filter(position__lt=before)
    edge = list(stretch.values_list("position", flat=True)[limit - 1 : limit + 1]) if limit else []
    earlier = edge[0] if len(edge) == 2 else None
    since = earlier or since

    turns = _turns(session, since, before)
    stretch = stretch.filter(position__gte=since)
    resumed_by = dict(
        Turn.objects.filter(session=session, resumes__isnull=False).values_list("resumes", "pk")
    )
    # Chunks first: a part that closes in between has its text, where the other order loses it.
    chunks = _streamed(session) if streamed else {}
    notes = _notes(session, since)
    attempts = _attempt_views(session, stretch, set(resumed_by), before, chunks, notes)
    is_holding = not any(turn.is_open and turn.position is not None for turn in turns)
    return Timeline(
        turns=[
            TurnView.of(
                turn,
                is_holding and turn.position is None,
                resumed_by.get(turn.pk),
                attempts[turn.pk],
            )
            for turn in turns
        ],
        waiting_notes=notes[None] if before is None else [],
        earlier=earlier,
    )


def _turns(session: Session, since: int, before: int | None) -> list[Turn]:
    turns = Turn.objects.filter(session=session)
    if since:
        # The stretch may begin in the middle of a turn.
        first = Attempt.objects.filter(session=session, position__gte=since).order_by("position")
        wanted = Q(pk__in=first.values("turn_id")[:1]) | Q(position__gte=since)
        turns = turns.filter(wanted if before else wanted | Q(ended_at=None))
    if before is not None:
        turns = turns.filter(position__lt=before)
    return list(turns.order_by(F("position").asc(nulls_last=True), "created_at", "pk"))


def _notes(session: Session, since: int) -> dict[UUID | None, list[NoteView]]:
    """By the attempt that first carried them."""
    notes: dict[UUID | None, list[NoteView]] = defaultdict(list)
    recent = session.notes.filter(Q(attempt=None) | Q(attempt__position__gte=since))
    for note in recent.order_by("created_at"):
        notes[note.attempt_id].append(NoteView.of(note))
    return notes


def _attempt_views(
    session: Session,
    stretch: QuerySet[Attempt],
    resumed: set[UUID],
    before: int | None,
    chunks: dict[UUID, list[str]],
    notes: dict[UUID | None, list[NoteView]],
) -> dict[UUID, list[AttemptView]]:
    attempts = list(stretch.order_by("position"))
    last_in_turn = {attempt.turn_id: attempt.pk for attempt in attempts}
    if before is not None:
        later = Attempt.objects.filter(session=session, position__gte=before).order_by("position")
        last_in_turn.update(later.values_list("turn_id", "pk")[:1])

    parts = _part_views(stretch, chunks) if attempts else {}

    views: dict[UUID, list[AttemptView]] = defaultdict(list)
    for attempt in attempts:
        followed = attempt.turn_id in resumed or last_in_turn[attempt.turn_id] != attempt.pk
        views[attempt.turn_id].append(
            AttemptView.of(attempt, followed, notes[attempt.pk], parts[attempt.pk])
        )
    return views


def _streamed(session: Session) -> dict[UUID, list[str]]:
    streamed: dict[UUID, list[str]] = defaultdict(list)
    chunks = Chunk.objects.filter(part__session=session, part__ended_at=None).order_by("offset")
    for part_id, text in chunks.values_list("part_id", "text"):
        streamed[part_id].append(text)
    return streamed


def _part_views(
    stretch: QuerySet[Attempt], chunks: dict[UUID, list[str]]
) -> dict[UUID, list[TextView | ToolView]]:
    views: dict[UUID, list[TextView | ToolView]] = defaultdict(list)
    parts = Part.objects.filter(attempt__in=stretch).defer("replay", "raw_arguments")
    for part in parts.order_by("index"):
        views[part.attempt_id].append(part_view(part, "".join(chunks.get(part.pk, ()))))
    return views
