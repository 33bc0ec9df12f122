"""What a reader sees. These are also the API's shapes: add fields, never rename them."""

from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any, Self
from uuid import UUID

from sessions_app import catalog, told
from sessions_app.models import Attempt, Note, Part, Session, Turn
from sessions_app.vocabulary import AttemptState, PartType, ToolState, TurnState, WaitingFor


@dataclass
class ErrorView:
    kind: str
    message: str
    # The provider's own sentence, where it gave one.
    quote: str | None = None

    @classmethod
    def of(cls, row: Turn | Attempt) -> Self | None:
        if not row.error_kind:
            return None
        return cls(row.error_kind, row.error_message, row.error_quote or None)


@dataclass
class SessionView:
    id: UUID
    parent_id: UUID | None
    root_id: UUID
    title: str
    source: str
    watch: str | None
    workspace: str
    model: str
    variant: str | None
    approvals: str
    on_interrupt: str
    on_subagent_drop: str
    budget_usd: float | None
    status: str
    waiting_for: str | None
    error: ErrorView | None
    attention: list[str]
    # A subagent that ended without a result, and that nobody has restarted or dismissed.
    dropped: bool
    usage: dict[str, int]
    # What is known. `unpriced_attempts` counts the requests whose cost is not in it.
    cost_usd: float | None
    unpriced_attempts: int
    warnings: list[str]
    last_event_id: int
    created_by: str
    created_at: datetime
    updated_at: datetime

    @classmethod
    def of(cls, session: Session) -> Self:
        """Makes no query for a row from `sessions_for_reading`."""
        turn = session.current_turn
        return cls(
            id=session.pk,
            parent_id=session.parent_id,
            root_id=session.root_id,
            title=session.title,
            source=session.source,
            watch=session.watch or None,
            workspace=session.workspace,
            model=session.model,
            variant=session.variant or None,
            approvals=session.approvals,
            on_interrupt=session.on_interrupt,
            on_subagent_drop=session.on_subagent_drop,
            budget_usd=session.budget_usd,
            status=session.status,
            waiting_for=(turn.waiting_for or None) if turn else None,
            error=ErrorView.of(turn) if turn else None,
            attention=session.attention,
            dropped=session.own_attention == "dropped_subagent",
            usage=session.usage or {},
            cost_usd=session.cost_usd,
            unpriced_attempts=session.unpriced_attempts,
            warnings=_warnings(session),
            last_event_id=session.last_seq,
            created_by=session.created_by,
            created_at=session.created_at,
            updated_at=session.updated_at,
        )


def _warnings(session: Session) -> list[str]:
    if session.budget_usd is None:
        return []
    if not catalog.has_price(session.model):
        return [f"No price is known for {session.model}, so the budget cannot limit it."]
    if session.unpriced_attempts:
        return ["The cost of some requests is unknown, so the budget does not count them."]
    return []


@dataclass
class TextView:
    """Text, reasoning, a refusal, or (type `other`) something that a mirror's source stored."""

    id: UUID
    type: str
    text: str
    name: str | None
    open: bool


@dataclass
class ToolView:
    id: UUID
    type: str
    name: str
    state: str
    reason: str | None
    # For `not_run`, the words after "Not run: "; else a result such as "exit 2", or a drop's cause.
    summary: str
    input: dict[str, Any] | None
    input_bytes: int
    output: str | None
    # Exactly what the model was given as this call's result; null if it is given none.
    told: str | None
    diff: str | None
    exit_code: int | None
    answered_by: str | None
    child_id: UUID | None
    started_at: datetime | None
    ended_at: datetime | None


def part_view(part: Part, streamed: str) -> TextView | ToolView:
    is_open = part.ended_at is None
    if part.type != PartType.TOOL:
        text = part.text + streamed if is_open else part.text
        return TextView(part.pk, part.type, text, part.name or None, is_open)
    output = part.output + streamed if is_open else part.output
    return ToolView(
        id=part.pk,
        type=part.type,
        name=part.name,
        state=part.state,
        reason=part.reason or None,
        summary=told.why_not_run(part) if part.state == ToolState.NOT_RUN else part.summary,
        input=part.input,
        input_bytes=part.argument_bytes,
        output=output if part.started_at else None,
        told=None if is_open else told.call_result(part),
        diff=part.diff or None,
        exit_code=part.exit_code,
        answered_by=part.answered_by or None,
        child_id=part.child_id,
        started_at=part.started_at,
        ended_at=part.ended_at,
    )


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
    # It did not complete, and a later attempt or a resume took its place.
    superseded: bool
    # It was superseded within its own turn.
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
        if unfinished:
            # The model is never sent this attempt, and so is told nothing of its calls.
            parts = [replace(p, told=None) if isinstance(p, ToolView) else p for p in parts]
        return cls(
            id=attempt.pk,
            position=attempt.position,
            step=attempt.step,
            number=attempt.number,
            purpose=attempt.purpose,
            model=attempt.model,
            state=attempt.state,
            superseded=unfinished and (followed or resumed),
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

    @classmethod
    def of(
        cls, turn: Turn, held: bool, resumed_by: UUID | None, attempts: list[AttemptView]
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
        )
