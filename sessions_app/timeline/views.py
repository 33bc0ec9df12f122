"""What a reader sees. These are also the API's shapes: add fields, never rename them."""

from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any, Self
from uuid import UUID

from sessions_app import attention, catalog, outputs, told, tools
from sessions_app.models import Attempt, Note, Part, Session, Turn
from sessions_app.options import Options
from sessions_app.tools.output import KEPT_END, KEPT_START
from sessions_app.vocabulary import (
    AttemptState,
    Effect,
    ErrorKind,
    PartType,
    ToolState,
    TurnState,
    WaitingFor,
)

# What was cut in one of these ways ends when it was last known to be alive, and may have run on.
END_UNKNOWN = (ErrorKind.RESTART, ErrorKind.WORKER_LOST, ErrorKind.UNFINISHED)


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
    # Our estimate of what cut requests cost beyond `cost_usd`. The budget counts it too.
    estimated_usd: float | None = field(default=None, kw_only=True)

    @classmethod
    def of(cls, session: Session) -> Self:
        """Makes no query for a row from `sessions_for_reading`."""
        turn, reason = session.current_turn, attention.of(session)
        return cls(
            id=session.pk,
            parent_id=session.parent_id,
            root_id=session.root_id,
            title=session.title,
            source=session.source,
            watch=session.watch or None,
            **Options.of(session).columns(variant=session.variant or None),
            status=session.status,
            waiting_for=(turn.waiting_for or None) if turn else None,
            error=ErrorView.of(turn) if turn else None,
            attention=session.attention,
            dropped=reason is not None and reason.only_on_ancestors,
            usage=session.usage or {},
            cost_usd=session.cost_usd,
            unpriced_attempts=session.unpriced_attempts,
            warnings=_warnings(session),
            last_event_id=session.last_seq,
            created_by=session.created_by,
            created_at=session.created_at,
            updated_at=session.updated_at,
            estimated_usd=session.estimated_usd,
        )


def _warnings(session: Session) -> list[str]:
    if session.budget_usd is None:
        return []
    # A gateway may state each request's cost, so a missing price need not mean an unknown cost.
    is_all_known = session.cost_usd is not None and not session.unpriced_attempts
    if not is_all_known and not catalog.has_price(session.model):
        return [f"No price is known for {session.model}, so the budget cannot limit it."]
    if session.estimated_usd:
        return [
            "The cost of some requests is not fully known. For those that were cut, the budget "
            f"counts an estimated ${max(session.estimated_usd, 0.01):,.2f} more."
        ]
    if session.estimated_usd is not None:
        return ["The cost of some requests is not fully known. The budget counts what is known."]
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
    # "reads", "changes" or "delegates". What is not known counts as changing.
    effect: str = Effect.CHANGES
    # Of all that it printed. If `output_is_whole` is false, `/tool-calls/{id}/output` has more.
    output_lines: int = 0
    output_is_whole: bool = True
    # Whether even that route lacks some of it, since it was larger than is kept.
    output_has_gap: bool = False
    # What the person who denied it wrote.
    denial_reason: str | None = None

    @property
    def ran_longer(self) -> bool:
        return self.reason in END_UNKNOWN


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
        effect=part.effect or tools.effect_of(part.name),
        output_lines=outputs.lines(part),
        output_is_whole=not part.output_bytes,
        output_has_gap=part.output_bytes > KEPT_START + KEPT_END,
        denial_reason=part.denial_reason or None,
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
        if unfinished:
            # The model is never sent this attempt, and so is told nothing of its calls.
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
        )
