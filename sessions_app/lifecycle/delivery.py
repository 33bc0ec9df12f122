"""Brings a subagent's result, or its failure, to its parent."""

from sessions_app import sentences, told
from sessions_app.lifecycle import queueing
from sessions_app.lifecycle.change import Change
from sessions_app.lifecycle.parts import open_parts
from sessions_app.lifecycle.summaries import is_dropped
from sessions_app.models import Delivery, Part, Session, Turn
from sessions_app.vocabulary import (
    ErrorKind,
    OnSubagentDrop,
    ToolState,
    Trigger,
    TurnState,
    WaitingFor,
)


def deliver(change: Change, parent: Session, child: Session, turn: Turn) -> None:
    """Runs in the transaction that completes `turn`, so no crash can come between the two."""
    call = Part.objects.filter(child=child, state=ToolState.RUNNING).first()
    late = None if call else _late_turn(change, parent, told.subagent_result(child, turn))
    Delivery.objects.create(child_turn=turn, call=call, late_turn=late, created_at=change.now)
    route = "call" if call else "turn"
    change.emit(parent, "subagent.delivered", call or late, child_id=str(child.pk), route=route)


def review_calls(change: Change, parent: Session) -> None:
    """Settle the parent's `task` calls and wake it, unless there is still something to wait for."""
    turn = change.current_turn(parent)
    if turn is None or turn.waiting_for != WaitingFor.SUBAGENT:
        return
    calls = [call for call in open_parts(turn) if call.state == ToolState.RUNNING]
    ends = [_child_and_turn(change, call)[1] for call in calls]
    undecided = any(is_dropped(end) and not end.dismissed_at for end in ends)
    if any(end.is_open for end in ends) or (
        undecided and parent.on_subagent_drop == OnSubagentDrop.WAIT
    ):
        return
    for call in calls:
        settle_call(change, call)
    queueing.wake(change, turn)


def settle_call(change: Change, call: Part) -> None:
    child, last = _child_and_turn(change, call)
    delivered = Turn.objects.filter(delivery__call=call).order_by("position")
    said = [call.explanation, *(told.subagent_result(child, turn) for turn in delivered)]
    if last.answered:
        change.move(call, ToolState.COMPLETED, output=_joined(said))
        return
    # The child is still open only while a Stop is on its way down the tree.
    kind = ErrorKind.CANCELLED if last.is_open else last.error_kind or ErrorKind.EMPTY
    cause = sentences.ERRORS[ErrorKind.CANCELLED] if last.is_open else told.drop_cause(last)
    output = _joined([*said, told.subagent_drop(child, cause)])
    change.move(call, ToolState.DROPPED, reason=kind, summary=cause, output=output)


def _late_turn(change: Change, parent: Session, result: str) -> Turn:
    current = change.current_turn(parent)
    turn = queueing.add_turn(change, parent, Trigger.SUBAGENT_RESULT, prompt=result)
    if current and (current.state == TurnState.CANCELLED or current.stop_requested):
        # It stays in the conversation, and the model reads it when a person next wakes the session.
        change.move(
            turn,
            TurnState.CANCELLED,
            position=parent.last_seq,
            error_kind=ErrorKind.CANCELLED,
            error_message="This session was stopped, so the result did not wake it.",
        )
    elif not queueing.holds_queue(current):
        queueing.promote_next(change, parent)
    return turn


def _child_and_turn(change: Change, call: Part) -> tuple[Session, Turn]:
    assert call.child_id, "a running task call has a child"
    child = change.session(call.child_id)
    turn = change.current_turn(child)
    assert turn, "a child is created with its first turn"
    return child, turn


def _joined(paragraphs: list[str]) -> str:
    return "\n\n".join(filter(None, paragraphs))
