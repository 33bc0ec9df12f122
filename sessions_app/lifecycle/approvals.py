"""Whether a call may run: the rules, the standing grants, and a person's answer."""

from collections.abc import Iterator
from contextlib import contextmanager
from uuid import UUID

from sessions_app import grants, rules, tools
from sessions_app.lifecycle import queueing, validation
from sessions_app.lifecycle.change import Change, changing_call, changing_session
from sessions_app.lifecycle.parts import open_parts
from sessions_app.models import Part, Session, Turn
from sessions_app.models.part import DENIAL_LEAD
from sessions_app.refusals import Conflict
from sessions_app.vocabulary import (
    Approvals,
    EventType,
    NotRun,
    ToolState,
    WaitingFor,
)


def needs_approval(change: Change, session: Session, call: Part) -> bool:
    if not call.may_change or session.approvals == Approvals.AUTO or call.answered_by:
        return False
    return not grants.permit(change.root.grants, call, session.allow)


def withhold_if_denied(change: Change, session: Session, call: Part) -> bool:
    """Asked before approval is, so that a `deny` rule wins over everything that would allow."""
    denied = [*session.deny, *change.root.deny]
    if not denied or not tools.is_command(call.name):
        return False
    if len(line := call.subject) > rules.MAX_JUDGED_CHARACTERS:
        summary, advice = "it is too long for the deny rules to judge", "Use a shorter command."
    elif rule := rules.denying(denied, line):
        summary = f'the rule "{rule}" denies it'
        advice = "No part of the line ran. Do not do the same by other means."
    else:
        return False
    change.move(call, ToolState.NOT_RUN, reason=NotRun.BLOCKED, summary=summary, explanation=advice)
    return True


def approve(part_id: UUID, actor: str, always: bool = False, prefix: str = "") -> Part:
    """With `always`, like calls anywhere in the tree are approved too, now and later."""
    with _answering(part_id, actor) as (change, turn, call):
        change.move(call, ToolState.PENDING, answered_by=actor or "Turnwatch")
        queueing.wake(change, turn)
        if always:
            grant = grants.grant_for(call, prefix)
            change.root.grants = [*change.root.grants, grant]
            change.emit(change.root, EventType.SESSION_GRANTED, **grant)
            for session in change.subtree(change.root):
                release_permitted(change, session)
    return call


def deny(part_id: UUID, actor: str, reason: str = "") -> Part:
    reason = validation.require_text(reason, "reason") if reason.strip() else ""
    with _answering(part_id, actor) as (change, turn, call):
        explanation = DENIAL_LEAD + reason if reason else ""
        change.move(
            call,
            ToolState.NOT_RUN,
            reason=NotRun.DENIED,
            answered_by=actor,
            explanation=explanation,
        )
        change.move_calls(
            open_parts(turn),
            ToolState.NOT_RUN,
            reason=NotRun.DENIED,
            summary="a person denied an earlier call",
        )
        queueing.wake(change, turn)
    return call


def withdraw_grants(session_id: UUID, actor: str) -> None:
    """End every standing approval in the session's tree."""
    with changing_session(session_id, actor) as (change, session):
        validation.require_native(session)
        if change.root.grants:
            change.root.grants = []
            for each in change.subtree(change.root):
                change.emit(each, EventType.SESSION_UPDATED, grants=[])


def release_permitted(change: Change, session: Session) -> None:
    """Let a waiting call go on if a new grant or policy no longer asks for approval."""
    turn = change.current_turn(session)
    if turn is None or turn.waiting_for != WaitingFor.APPROVAL:
        return
    call = open_parts(turn, limit=1)[0]
    if not needs_approval(change, session, call):
        change.move(call, ToolState.PENDING, answered_by=change.actor)
        queueing.wake(change, turn)


@contextmanager
def _answering(part_id: UUID, actor: str) -> Iterator[tuple[Change, Turn, Part]]:
    with changing_call(part_id, actor) as (change, call):
        validation.require_native(change.root)
        if call.state != ToolState.AWAITING_APPROVAL:
            raise Conflict(
                "This call is not waiting for approval: it was answered already, or never asked."
            )
        yield change, change.turn(call.attempt.turn_id), call
