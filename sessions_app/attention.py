"""Why a session can need a person. A new reason is one entry in `REASONS`.

The session's summary, the Overview, the lists, the webhooks and the metrics all read this table.
"""

from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum

from sessions_app import told
from sessions_app.models import Part, Session, Turn
from sessions_app.transitions import OPEN_TURN
from sessions_app.vocabulary import (
    IDLE,
    Attention,
    CheckState,
    ToolState,
    Trigger,
    TurnState,
    WaitingFor,
)


class Action(StrEnum):
    """What a person is offered beside a reason."""

    APPROVE = "approve"
    ANSWER = "answer"
    RESUME = "resume"
    RELEASE = "release"
    STOP = "stop"
    DISMISS = "dismiss"


@dataclass(frozen=True)
class Reason:
    # As it is stored, and as the API and the webhooks give it.
    word: str
    # Given the session and its current turn. It is asked at the end of every change.
    holds: Callable[[Session, Turn], bool]
    # Follows the session's name in a message.
    sentence: str
    # Lower ranks are listed first, however many sessions have a higher one.
    rank: int
    actions: tuple[Action, ...]
    # Whether webhooks are told when it begins and ends.
    alerts: bool = True
    sentence_once_over: str = "no longer needs a person"
    explain: Callable[[Turn], str] = lambda turn: turn.error_message
    # Its group on the Overview. Without one, sessions are grouped by their turn's error.
    heading: str = ""
    # What the session reads in place of its state, if anything.
    label: str = ""
    # What every ancestor reads. Without it, ancestors do not show this reason.
    label_on_ancestors: str = ""
    # The `Look` of both labels.
    look: str = ""
    # The word is left out of the session's own `attention`, which gives the next reason that holds.
    only_on_ancestors: bool = False
    # The word that stands for it in the session's `attention`, if that is another reason's.
    shown_as: str = ""


def is_dropped(turn: Turn) -> bool:
    """Whether a child whose last turn this is has left its parent without a result."""
    return not turn.is_open and not turn.answered


def _lacks_dropped_child(session: Session, turn: Turn) -> bool:
    """A dropped child flags its ancestors itself, unless its source's file never arrived."""
    if not session.is_mirror or turn.state != TurnState.COMPLETED:
        return False
    # A subagent in the background was called in an earlier turn than the one that it reports in.
    is_report = turn.trigger == Trigger.SUBAGENT_RESULT
    calls = session.parts.all() if is_report else Part.objects.filter(attempt__turn=turn)
    return calls.filter(state=ToolState.DROPPED, child=None).exists()


def _waits_in_vain(session: Session, turn: Turn) -> bool:
    """The session that it follows is gone, or will not complete unless a person steps in."""
    if turn.waiting_for != WaitingFor.SESSION:
        return False
    first = Session.objects.filter(followers=session.pk)
    return not first.filter(state__in=(IDLE, *OPEN_TURN, TurnState.COMPLETED)).exists()


def _ended_as(state: TurnState, word: Attention, sentence: str) -> Reason:
    return Reason(
        word,
        holds=lambda _, turn: turn.state == state,
        sentence=sentence,
        rank=2,
        actions=(Action.RESUME, Action.DISMISS),
    )


_TABLE = (
    Reason(
        Attention.APPROVAL,
        holds=lambda _, turn: turn.waiting_for == WaitingFor.APPROVAL,
        sentence="is waiting for approval",
        rank=0,
        actions=(Action.APPROVE,),
        sentence_once_over="no longer waits for approval",
        heading="Waiting for approval",
        label_on_ancestors="Subagent needs approval",
        look="approval",
    ),
    Reason(
        Attention.QUESTION,
        holds=lambda _, turn: turn.waiting_for == WaitingFor.QUESTION,
        sentence="asks a question",
        rank=1,
        actions=(Action.ANSWER,),
        sentence_once_over="no longer waits for an answer",
        heading="Asks a question",
        label_on_ancestors="Subagent asks a question",
        look="approval",
    ),
    _ended_as(TurnState.INTERRUPTED, Attention.INTERRUPTED, "was interrupted"),
    _ended_as(TurnState.ABORTED, Attention.ABORTED, "was aborted"),
    _ended_as(TurnState.FAILED, Attention.FAILED, "failed"),
    Reason(
        Attention.CHECK_FAILED,
        holds=lambda session, turn: (
            session.check_state == CheckState.FAILED and turn.state == TurnState.COMPLETED
        ),
        sentence="failed its check",
        rank=2,
        actions=(Action.DISMISS,),
        heading="The check failed",
        label="Check failed",
        look="failed",
    ),
    Reason(
        Attention.AFTER_UNMET,
        holds=_waits_in_vain,
        sentence="waits for a session that did not complete",
        rank=2,
        actions=(Action.RELEASE,),
        sentence_once_over="is no longer held up",
        heading="Held up by another session",
        label="Held up",
        look="stalled",
    ),
    Reason(
        Attention.DROPPED_SUBAGENT,
        holds=lambda session, turn: session.parent_id is not None and is_dropped(turn),
        sentence="is a dropped subagent",
        rank=2,
        actions=(Action.RESUME, Action.DISMISS),
        explain=told.drop_cause,
        label="Subagent dropped",
        label_on_ancestors="Subagent dropped",
        look="dropped",
        only_on_ancestors=True,
    ),
    Reason(
        Attention.MISSING_SUBAGENT,
        holds=_lacks_dropped_child,
        sentence="had a subagent that was dropped",
        rank=2,
        actions=(Action.DISMISS,),
        explain=lambda _: "The subagent's own transcript is missing.",
        heading="Subagent dropped, and its transcript is missing",
        shown_as=Attention.DROPPED_SUBAGENT,
    ),
    Reason(
        Attention.STALLED,
        holds=lambda _, turn: turn.is_open and turn.stalled,
        sentence="has stalled",
        rank=2,
        actions=(Action.STOP, Action.DISMISS),
        sentence_once_over="is no longer stalled",
        heading="No progress",
    ),
)
REASONS: dict[str, Reason] = {str(reason.word): reason for reason in _TABLE}


def holding(session: Session, turn: Turn | None) -> list[Reason]:
    """The first is the session's own reason: the lowest rank, and then one that ancestors show."""
    if turn is None or (turn.dismissed_at and not turn.is_open):
        return []
    found = [reason for reason in REASONS.values() if reason.holds(session, turn)]
    return sorted(found, key=lambda reason: (reason.rank, not reason.label_on_ancestors))


def of(session: Session) -> Reason | None:
    """Why the session itself needs a person, as of its last change."""
    return REASONS.get(session.own_attention)


def offers(session: Session, action: Action) -> bool:
    reason = of(session)
    return reason is not None and action in reason.actions


def from_below(session: Session) -> list[Reason]:
    """The reasons that it shows for its descendants, unless it has the same one itself."""
    shown = [REASONS[word] for word in session.attention if word in REASONS]
    return [
        reason
        for reason in shown
        if reason.label_on_ancestors and (reason.only_on_ancestors or reason is not of(session))
    ]
