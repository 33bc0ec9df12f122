"""A turn, its attempts, and the notes that they carried."""

from dataclasses import dataclass, replace
from datetime import datetime
from typing import Self
from uuid import UUID

from sessions_app.models import Attempt, Note, Turn
from sessions_app.timeline.views.errors import END_UNKNOWN, ErrorView
from sessions_app.timeline.views.parts import TextView, ToolView
from sessions_app.vocabulary import OWN_PURPOSES, AttemptState, TurnState, WaitingFor


@dataclass
class NoteView:
    id: UUID
    text: str
    created_by: str
    created_at: datetime

    @classmethod
    def of(cls, note: Note) -> Self:
        return cls(note.pk, note.text, note.created_by, note.created_at)


@dataclass
class AttemptView:
    id: UUID
    position: int
    step: int
    number: int
    purpose: str
    model: str
    state: str
    # It did not complete, none of its calls ran, and a later attempt or a resume took its place.
    superseded: bool
    # It did not complete, and a later attempt followed within its own turn.
    retried: bool
    finish: str | None
    raw_finish: str | None
    finish_detail: str | None
    error: ErrorView | None
    usage: dict[str, int] | None
    cost_usd: float | None
    fallbacks: list[str]
    findings: list[str]
    # The notes that this request was the first to carry.
    notes: list[NoteView]
    parts: list[TextView | ToolView]
    started_at: datetime
    ended_at: datetime | None
    # If it is not null, `cost_usd` is only a lower bound, and this is our estimate of the rest.
    estimated_usd: float | None = None
    # The model that was asked for, where `model` is one of its fallbacks.
    fallback_for: str | None = None
    # A fork's copy of a step of the session that it came from.
    inherited: bool = False

    @property
    def is_own(self) -> bool:
        return self.purpose in OWN_PURPOSES

    @property
    def ran_longer(self) -> bool:
        return self.error is not None and self.error.kind in END_UNKNOWN

    @classmethod
    def of(
        cls,
        attempt: Attempt,
        followed: bool,
        resumed: bool,
        notes: list[NoteView],
        parts: list[TextView | ToolView],
    ) -> Self:
        unfinished = attempt.state not in (AttemptState.STREAMING, AttemptState.COMPLETED)
        if unfinished or attempt.is_own:
            # The model is never sent this attempt, and so gets no result for its calls.
            parts = [replace(p, told=None) if isinstance(p, ToolView) else p for p in parts]
        # Other tools may run a call before its reply has ended.
        any_ran = any(isinstance(part, ToolView) and part.started_at for part in parts)
        return cls(
            id=attempt.pk,
            position=attempt.position,
            step=attempt.step,
            number=attempt.number,
            purpose=attempt.purpose,
            model=attempt.model,
            state=attempt.state,
            superseded=unfinished and (followed or resumed) and not any_ran,
            retried=unfinished and followed,
            finish=attempt.finish or None,
            raw_finish=attempt.raw_finish or None,
            finish_detail=attempt.finish_detail or None,
            error=ErrorView.of(attempt),
            usage=attempt.usage,
            cost_usd=attempt.cost_usd,
            fallbacks=attempt.fallbacks,
            findings=attempt.findings,
            notes=notes,
            parts=parts,
            started_at=attempt.started_at,
            ended_at=attempt.ended_at,
            estimated_usd=attempt.estimated_usd,
            fallback_for=attempt.fallback_for or None,
            inherited=attempt.inherited,
        )


@dataclass
class TurnView:
    id: UUID
    # Null while it is in the queue behind another turn.
    position: int | None
    trigger: str
    prompt: str | None
    model: str
    state: str
    waiting_for: str | None
    retry_at: datetime | None
    # Running under a lease that has not run out. Nothing in any other turn may look busy.
    live: bool
    unresponsive: bool
    stalled: bool
    # Queued behind a turn that did not complete, until Resume, Dismiss or a new prompt.
    held: bool
    error: ErrorView | None
    resumes: UUID | None
    resumed_by: UUID | None
    # A resume that `on_interrupt` made, not a person.
    automatic: bool
    dismissed: bool
    created_by: str
    stopped_by: str | None
    created_at: datetime
    started_at: datetime | None
    ended_at: datetime | None
    attempts: list[AttemptView]
    # In the whole turn, also where only some of its attempts were asked for.
    failed_calls: int = 0
    inherited: bool = False

    @classmethod
    def of(
        cls,
        turn: Turn,
        held: bool,
        resumed_by: UUID | None,
        attempts: list[AttemptView],
        failed_calls: int = 0,
    ) -> Self:
        return cls(
            id=turn.pk,
            position=turn.position,
            trigger=turn.trigger,
            prompt=turn.prompt or None,
            model=turn.model,
            state=turn.state,
            waiting_for=turn.waiting_for or None,
            retry_at=turn.wake_at if turn.waiting_for == WaitingFor.RETRY else None,
            live=turn.state == TurnState.RUNNING and not turn.is_unresponsive,
            unresponsive=turn.is_unresponsive,
            stalled=turn.stalled,
            held=held,
            error=ErrorView.of(turn),
            resumes=turn.resumes_id,
            resumed_by=resumed_by,
            automatic=bool(turn.auto_resumes),
            dismissed=turn.dismissed_at is not None,
            created_by=turn.created_by,
            stopped_by=turn.stopped_by or None,
            created_at=turn.created_at,
            started_at=turn.started_at,
            ended_at=turn.ended_at,
            attempts=attempts,
            failed_calls=failed_calls,
            inherited=turn.inherited,
        )
