"""Works out a session's state and what it needs from a person. Nothing else sets them."""

from typing import TYPE_CHECKING
from uuid import UUID

from django.db.models import QuerySet
from django.dispatch import Signal

from sessions_app.models import Session, Turn
from sessions_app.prepared import prepared
from sessions_app.vocabulary import IDLE, Attention, TurnState, WaitingFor

if TYPE_CHECKING:
    from sessions_app.lifecycle.change import Change

# Sent inside the transaction, with `session`, `turn` and `previous`, when a session itself (not
# a descendant) starts or stops needing a person. Its new need is `session.own_attention`.
need_changed = Signal()

_BAD_ENDS = (TurnState.INTERRUPTED, TurnState.ABORTED, TurnState.FAILED)
_INHERITED = (Attention.APPROVAL, Attention.DROPPED_SUBAGENT)


def summarize(change: "Change", session: Session) -> None:
    turn = change.current_turn(session)
    previous = session.own_attention
    session.state = turn.state if turn else IDLE
    session.own_attention = str(_own_need(session, turn)) if turn else ""

    needs = {session.own_attention}
    if session.own_attention == Attention.DROPPED_SUBAGENT:
        # That word is for its ancestors. The child itself says how it ended.
        needs = {session.state if session.state in _BAD_ENDS else ""}
    for own, below in _needs_of_children(session.pk):
        needs.update(need for need in (own, *below) if need in _INHERITED)

    attention = [str(need) for need in Attention if need in needs]
    session.needs_person = bool(attention or session.own_attention)
    if attention != session.attention:
        session.attention = attention
        change.emit(session, "session.attention", attention=attention)
    if session.own_attention != previous:
        need_changed.send(Session, session=session, turn=turn, previous=previous)


def is_dropped(turn: Turn) -> bool:
    """Whether a child whose last turn this is has left its parent without a result."""
    return not turn.is_open and not turn.answered


def _own_need(session: Session, turn: Turn) -> str:
    if turn.waiting_for == WaitingFor.APPROVAL:
        return Attention.APPROVAL
    if turn.is_open:
        return Attention.STALLED if turn.stalled else ""
    if turn.dismissed_at:
        return ""
    if session.parent_id and is_dropped(turn):
        return Attention.DROPPED_SUBAGENT
    return turn.state if turn.state in _BAD_ENDS else ""


@prepared
def _needs_of_children(pk: UUID) -> QuerySet[Session, tuple[str, list[str]]]:
    flagged = Session.objects.filter(parent=pk, needs_person=True)
    return flagged.values_list("own_attention", "attention")
