"""How each of many sessions stands right now, in a fixed number of queries."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from typing import assert_never
from uuid import UUID

from sessions_app import attention, sql
from sessions_app.attention import Reason
from sessions_app.mirrors.sources import Ability, abilities_of
from sessions_app.models import Attempt, Part, Session, Turn
from sessions_app.timeline.views import SessionView, TextView, ToolView, part_view
from sessions_app.timeline.wording import cause_label
from sessions_app.vocabulary import (
    AttemptState,
    PartType,
    Purpose,
    Source,
    ToolState,
    Trigger,
    TurnState,
    WaitingFor,
)

_ACTING = (ToolState.RUNNING, ToolState.AWAITING_APPROVAL, ToolState.AWAITING_ANSWER)
_OWN_WORK: dict[str, str] = {
    Purpose.PREPARE: "Preparing the workspace",
    Purpose.SETUP: "Running setup",
    Purpose.CHECK: "Checking",
}


class Look(StrEnum):
    """How a state is shown. Each has one icon and one tone, and only `WORKING` moves."""

    WORKING = "working"
    IDLE = "idle"
    QUEUED = "queued"
    RETRY = "retry"
    APPROVAL = "approval"
    SUBAGENT = "subagent"
    STALLED = "stalled"
    UNRESPONSIVE = "unresponsive"
    REPLIED = "replied"
    COMPLETED = "completed"
    FAILED = "failed"
    INTERRUPTED = "interrupted"
    ABORTED = "aborted"
    CANCELLED = "cancelled"
    DROPPED = "dropped"
    NOT_RUN = "not_run"
    # It went wrong, and something later took its place.
    SUPERSEDED = "superseded"
    CHECKED = "checked"
    STALE = "stale"
    KEPT = "kept"
    DISCARDED = "discarded"


@dataclass
class Activity:
    look: Look
    words: str
    # The words go on with the time since this, or with a countdown to that.
    since: datetime | None = None
    until: datetime | None = None


@dataclass
class Row:
    """A session in a list, in a tree or on its parent's card."""

    session: SessionView
    activity: Activity
    depth: int
    turn: Turn | None
    # The call that waits for approval.
    asking: TextView | ToolView | None
    # Whether a call is running or asking, so that the step it belongs to has had its reply.
    is_in_call: bool
    # Why the session itself needs a person, and the reasons that it shows for its descendants.
    reason: Reason | None = None
    reasons_below: list[Reason] = field(default_factory=list)
    # The call that waits for an answer.
    question: TextView | ToolView | None = None

    @property
    def title(self) -> str:
        return self.session.title or "Untitled session"

    @property
    def is_open(self) -> bool:
        return bool(self.turn and self.turn.is_open)

    @property
    def is_native(self) -> bool:
        return self.session.source == Source.NATIVE

    @property
    def takes_orders(self) -> bool:
        return bool(self.abilities)

    @property
    def abilities(self) -> frozenset[Ability]:
        return abilities_of(self.session)

    @property
    def restart(self) -> Turn | None:
        return self.turn if self.turn and self.turn.trigger == Trigger.RESUME else None

    @property
    def step(self) -> int:
        """Of the current turn, as its timeline numbers them."""
        return max((self.turn.step if self.turn else 1) - self.is_in_call, 1)

    @property
    def steps_done(self) -> int:
        """Over all of its turns. This is a query, so lists do not show it."""
        done = Attempt.objects.filter(state=AttemptState.COMPLETED, purpose=Purpose.REPLY)
        return done.filter(session=self.session.id).count()

    @property
    def tokens(self) -> int:
        return sum(count for name, count in self.session.usage.items() if name != "reasoning")


def rows(sessions: Iterable[Session]) -> list[Row]:
    """Give it sessions from `sessions_for_reading`."""
    sessions = list(sessions)
    turns = [turn for s in sessions if (turn := s.current_turn) and turn.is_open]
    parts, attempts = (_foremost_parts(turns), _last_attempts(turns)) if turns else ({}, {})
    return [_row(session, attempts.get(session.pk), parts.get(session.pk)) for session in sessions]


def row_from(session: Session, attempts: list[Attempt], parts: list[Part]) -> Row:
    """With no query, given the session's last attempts in order, and all their parts."""
    turn = session.current_turn
    if turn is None or not turn.is_open:
        return _row(session, None, None)
    tries = [a for a in attempts if a.turn_id == turn.pk and a.step in (turn.step, 0)]
    foremost = max((part for part in parts if part.ended_at is None), key=_rank, default=None)
    return _row(session, tries[-1] if tries else None, foremost)


def _row(session: Session, attempt: Attempt | None, part: Part | None) -> Row:
    state = part.state if part else None
    return Row(
        SessionView.of(session),
        _activity(session, attempt, part),
        session.depth,
        session.current_turn,
        part_view(part, "") if part and state == ToolState.AWAITING_APPROVAL else None,
        is_in_call=state in _ACTING,
        reason=attention.of(session),
        reasons_below=attention.from_below(session),
        question=part_view(part, "") if part and state == ToolState.AWAITING_ANSWER else None,
    )


def _rank(part: Part) -> tuple[bool, int]:
    """The highest is the call that runs or asks, else the part that is being written."""
    return part.state in _ACTING, part.index


def _foremost_parts(turns: list[Turn]) -> dict[UUID, Part]:
    ids = [turn.session_id for turn in turns]
    parts = sql.fetch(Part, f"WHERE session_id {sql.one_of(ids)} AND ended_at IS NULL", *ids)
    return {part.session_id: part for part in sorted(parts, key=_rank)}


def _last_attempts(turns: list[Turn]) -> dict[UUID, Attempt]:
    """Per session: the last try at the step that its turn has reached, or its own open step."""
    clause = f"""JOIN sessions_app_turn AS turn ON turn.id = turn_id
        WHERE turn.id {sql.one_of(turns)} AND sessions_app_attempt.step IN (turn.step, 0)
        ORDER BY sessions_app_attempt.position"""
    return {a.session_id: a for a in sql.fetch(Attempt, clause, *(turn.pk for turn in turns))}


def _activity(session: Session, attempt: Attempt | None, part: Part | None) -> Activity:
    turn = session.current_turn
    if turn is None:
        return Activity(Look.IDLE, "Idle")
    if (reason := attention.of(session)) and reason.label:
        return Activity(Look(reason.look), reason.label)
    if not turn.is_open:
        stopped = turn.state == TurnState.CANCELLED
        return Activity(Look(turn.state), "Stopped" if stopped else turn.state.capitalize())
    if turn.is_unresponsive:
        return Activity(Look.UNRESPONSIVE, "Unresponsive")
    if turn.state == TurnState.QUEUED:
        return Activity(Look.QUEUED, "Queued", since=turn.wake_at)
    if turn.state == TurnState.WAITING:
        return _waiting(turn, attempt)
    if turn.stalled:
        return Activity(Look.STALLED, "Stalled: no progress for", since=turn.progress_at)
    return _working(turn, attempt, part)


def _waiting(turn: Turn, attempt: Attempt | None) -> Activity:
    match waiting_for := WaitingFor(turn.waiting_for):
        case WaitingFor.APPROVAL:
            return Activity(Look.APPROVAL, "Waiting for approval")
        case WaitingFor.SUBAGENT:
            return Activity(Look.SUBAGENT, "Waiting for subagents")
        case WaitingFor.QUESTION:
            return Activity(Look.APPROVAL, "Waiting for an answer")
        case WaitingFor.SESSION:
            return Activity(Look.QUEUED, "Waiting for another session")
        case WaitingFor.RETRY:
            return _retrying(turn, attempt)
        case _:
            assert_never(waiting_for)


def _retrying(turn: Turn, attempt: Attempt | None) -> Activity:
    if attempt is None or not attempt.error_kind:
        words = "Resuming" if turn.trigger == Trigger.RESUME else "Retrying"
    else:
        words = f"{cause_label(attempt.error_kind)}. Attempt {attempt.number + 1}"
    return Activity(Look.RETRY, words, until=turn.wake_at)


def _working(turn: Turn, attempt: Attempt | None, part: Part | None) -> Activity:
    if turn.stop_requested:
        return Activity(Look.WORKING, "Stopping")
    if part and part.state == ToolState.RUNNING:
        own = _OWN_WORK.get(attempt.purpose) if attempt and attempt.pk == part.attempt_id else None
        return Activity(Look.WORKING, own or f"Running {part.name}", since=part.started_at)
    if attempt is None or attempt.ended_at:
        return Activity(Look.WORKING, "Working")
    if attempt.purpose == Purpose.COMPACTION:
        words = "Compacting"
    else:
        words = "Writing" if part and part.type != PartType.REASONING else "Thinking"
    return Activity(Look.WORKING, words, since=attempt.started_at)
