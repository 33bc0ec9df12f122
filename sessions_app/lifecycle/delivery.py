"""Brings a subagent's result, or its failure, to its parent."""

from collections import defaultdict
from uuid import UUID

from django.db.models import Q

from sessions_app import search, sentences, told
from sessions_app.attention import is_dropped
from sessions_app.lifecycle import queueing
from sessions_app.lifecycle.change import Change
from sessions_app.lifecycle.parts import open_parts
from sessions_app.models import Delivery, Part, Session, Turn
from sessions_app.vocabulary import (
    ErrorKind,
    EventType,
    OnSubagentDrop,
    ToolState,
    Trigger,
    TurnState,
    WaitingFor,
)


def deliver(change: Change, parent: Session, child: Session, turn: Turn) -> None:
    """Runs in the transaction that completes `turn`, so no crash can come between the two."""
    call = Part.objects.filter(child=child).select_related("attempt").order_by("started_at").last()
    current = change.current_turn(parent)
    carrier: Part | Turn
    if call and call.state == ToolState.RUNNING:
        carrier, link = call, {"call_id": call.pk}
    elif call and current and current.awaits_restarted_subagents:
        result = told.subagent_result(child, turn)
        change.update(current, prompt=_joined([current.prompt, result]))
        search.index(parent.pk, [result])
        carrier, link = current, {"call_id": call.pk}
    else:
        carrier = _late_turn(change, parent, told.subagent_result(child, turn))
        link = {"late_turn_id": carrier.pk}
    Delivery.objects.create(child_turn=turn, created_at=change.now, **link)
    route = "call" if carrier is call else "turn"
    change.emit(parent, EventType.SUBAGENT_DELIVERED, carrier, child_id=str(child.pk), route=route)


def awaited_by(turn: Turn) -> set[UUID]:
    """The children whose ends the turn waits for, with those that have ended in the meantime."""
    if turn.awaits_restarted_subagents:
        since = Q(current_turn__ended_at=None) | Q(current_turn__ended_at__gte=turn.created_at)
        children = Session.objects.filter(since, parent=turn.session_id)
        return set(children.values_list("pk", flat=True))
    return {call.child_id for call in _task_calls(turn) if call.child_id}


def review_calls(change: Change, parent: Session) -> None:
    """Settle the parent's `task` calls and wake it, unless there is still something to wait for."""
    turn = change.current_turn(parent)
    if turn is None or turn.waiting_for != WaitingFor.SUBAGENT:
        return
    undecided = False
    for child_id in awaited_by(turn):
        _, end = _child_and_turn(change, child_id)
        if end.is_open:
            return
        undecided |= is_dropped(end) and not end.dismissed_at
    if not (undecided and parent.on_subagent_drop == OnSubagentDrop.WAIT):
        settle_calls(change, _task_calls(turn))
        queueing.wake(change, turn)


def settle_call(change: Change, call: Part) -> None:
    settle_calls(change, [call])


def settle_calls(change: Change, calls: list[Part]) -> None:
    delivered = defaultdict(list)
    deliveries = Delivery.objects.filter(call__in=calls).select_related("child_turn")
    for each in deliveries.order_by("child_turn__position"):
        delivered[each.call_id].append(each.child_turn)
    for call in calls:
        _settle(change, call, delivered[call.pk])


def _task_calls(turn: Turn) -> list[Part]:
    if turn.waiting_for != WaitingFor.SUBAGENT:
        return []
    return [call for call in open_parts(turn) if call.state == ToolState.RUNNING]


def _settle(change: Change, call: Part, delivered: list[Turn]) -> None:
    assert call.child_id, "a running task call has a child"
    child, last = _child_and_turn(change, call.child_id)
    said = [call.explanation, *(told.subagent_result(child, turn) for turn in delivered)]
    if last.answered:
        change.move(call, ToolState.COMPLETED, output=_joined(said))
        return
    # The child is still open only while a Stop is on its way down the tree.
    kind = ErrorKind.CANCELLED if last.is_open else last.error_kind or ErrorKind.EMPTY
    cause = sentences.ERRORS[ErrorKind.CANCELLED] if last.is_open else told.drop_cause(last)
    has_begun = bool(last.started_at or child.usage or last.resumes_id)
    with_files = change.root.files_changed != 0 and bool(child.usage or child.unpriced_attempts)
    output = _joined([*said, told.subagent_drop(child, cause, has_begun, with_files)])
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


def _child_and_turn(change: Change, child_id: UUID) -> tuple[Session, Turn]:
    child = change.session(child_id)
    turn = change.current_turn(child)
    assert turn, "a child is created with its first turn"
    return child, turn


def _joined(paragraphs: list[str]) -> str:
    return "\n\n".join(filter(None, paragraphs))
