"""What a running turn does next. It is read from the rows, so any worker can carry a turn on."""

from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any
from uuid import UUID

from django.db.models import F
from django.db.models.functions import Length

from sessions_app import search, tools
from sessions_app.files import recording
from sessions_app.files.measuring import After, Before
from sessions_app.lifecycle import checking, own_steps, questions, queueing
from sessions_app.lifecycle.approvals import needs_approval, withhold_if_denied
from sessions_app.lifecycle.change import Change
from sessions_app.lifecycle.delegation import start_tasks
from sessions_app.lifecycle.guards import breached_guard, stop_if_circling
from sessions_app.lifecycle.leases import Lease, holding
from sessions_app.lifecycle.parts import call_with_id, drop_chunks, open_parts, owed_snapshot
from sessions_app.lifecycle.settling import settle
from sessions_app.models import Part, Session, Turn
from sessions_app.models.part import OutputPiece
from sessions_app.text import storable
from sessions_app.tools.context import Kept
from sessions_app.tools.output import KEPT_END, KEPT_START, name_from
from sessions_app.values import ToolResult
from sessions_app.vocabulary import Effect, NotRun, ToolState, Trigger, TurnState, WaitingFor


@dataclass(frozen=True)
class Ask:
    """Send the next request."""

    session: Session
    turn: Turn
    # The model is told only once of a cut-off call, so what that changed must be known by then.
    may_follow_a_cut: bool = False


@dataclass(frozen=True)
class RunTool:
    """The call is stored as `running`. It is handed out this once and never again."""

    call: Part
    workspace: str
    session: Session = field(default_factory=Session)
    # The reply's next call, if it has one.
    following: Part | None = None


@dataclass(frozen=True)
class Preview:
    """Work out what the call would change, and give that to `ask_with_preview`.

    It is a step of its own so that no disk is waited for under the database's write lock.
    """

    call: Part
    workspace: str
    session: Session


@dataclass(frozen=True)
class TakeSnapshot:
    """Look at the files, and give that to `advance`: this call may change them."""

    call: Part
    workspace: str
    session: Session


Step = Ask | RunTool | Preview | TakeSnapshot


def advance(
    lease: Lease,
    hand_back: bool = False,
    can_preview: bool = False,
    follows_files: bool = False,
    before: Before | None = None,
) -> Step | None:
    """None means that the worker is done with the turn: it waits, has ended or is queued again."""
    with holding(lease) as (change, turn):
        session = change.session(turn.session_id)
        if hand_back:
            queueing.wake(change, turn)
            return None

        calls = _next_calls(change, session, turn)
        if calls is None:
            return None
        if not calls:
            return _next_request(change, session, turn)
        call, following = calls[0], next(iter(calls[1:]), None)
        if needs_approval(change, session, call):
            if can_preview and tools.has_preview(call.name):
                return Preview(call, session.workspace, session)
            _ask_a_person(change, turn, call)
            return None
        snapshot: dict[str, Any] | None = {}
        if follows_files and call.may_change:
            is_ready = before is not None and before.part_id == call.pk
            snapshot = recording.start_call(change, before) if before and is_ready else None
        if snapshot is None:
            return TakeSnapshot(call, session.workspace, session)
        change.move(call, ToolState.RUNNING, started_at=change.now, **snapshot)
        return RunTool(call, session.workspace, session, following)


def _next_calls(change: Change, session: Session, turn: Turn) -> list[Part] | None:
    """The call to run, with any that follow it. None if the turn waits or has ended."""
    while True:
        calls = open_parts(turn, limit=2) or own_steps.next_calls(change, session, turn)
        if not turn.is_open or (calls and calls[0].index > 0 and stop_if_circling(change, turn)):
            return None
        if calls and calls[0].is_task:
            calls = open_parts(turn)
            tasks = list(takewhile(lambda call: call.is_task, calls))
            if start_tasks(change, session, turn, tasks):
                queueing.park(change, turn, WaitingFor.SUBAGENT)
                return None
            calls = calls[len(tasks) :]
        if calls and calls[0].effect == Effect.ASKS:
            questions.put(change, turn, calls[0])
            return None
        if not (calls and withhold_if_denied(change, session, calls[0])):
            return calls


def _next_request(change: Change, session: Session, turn: Turn) -> Ask | None:
    if failure := breached_guard(change.root, turn):
        settle(change, turn, TurnState.FAILED, failure)
        return None
    had_snapshots = change.root.files_changed is not None or turn.trigger == Trigger.RESUME
    return Ask(session, turn, may_follow_a_cut=had_snapshots and turn.step == 1)


def ask_with_preview(lease: Lease, part_id: UUID, preview: ToolResult) -> bool:
    """Returns whether the worker still holds the turn. Nobody is asked about a call that fails."""
    with holding(lease) as (change, turn):
        call = call_with_id(part_id)
        if not preview.ok:
            why = {"summary": storable(preview.summary), "explanation": storable(preview.output)}
            change.move(call, ToolState.NOT_RUN, reason=NotRun.BLOCKED, **why)
        elif needs_approval(change, change.session(turn.session_id), call):
            _ask_a_person(change, turn, call, storable(preview.diff))
            return False
        return True


def _ask_a_person(change: Change, turn: Turn, call: Part, diff: str = "") -> None:
    change.move(call, ToolState.AWAITING_APPROVAL, diff=diff)
    queueing.park(change, turn, WaitingFor.APPROVAL)


def keep_output(lease: Lease, part_id: UUID, kept: Kept) -> None:
    with holding(lease, even_if_stopped=True):
        OutputPiece.objects.bulk_create(
            OutputPiece(part_id=part_id, offset=offset, data=data) for offset, data in kept.pieces
        )
        if kept.size > KEPT_START + KEPT_END:
            later = OutputPiece.objects.filter(part=part_id, offset__gte=KEPT_START)
            ends = later.alias(end=F("offset") + Length("data"))
            ends.filter(end__lte=kept.size - KEPT_END).delete()
        # This name stays if the command is cut off. One that ends names its output itself.
        Part.objects.filter(pk=part_id).update(
            output_bytes=kept.size, output_lines=kept.lines, path=name_from(part_id.hex)
        )


def finish_tool(
    lease: Lease, part_id: UUID, result: ToolResult, after: After | None = None
) -> None:
    """Without `after`, a call that had a snapshot gets its second from whichever worker is next."""
    # A result that is known is kept even after Stop: to call it unknown would be false.
    with holding(lease, even_if_stopped=True) as (change, turn):
        call = call_with_id(part_id)
        change.update(turn, progress_at=change.now)
        drop_chunks([call])
        state, reason = (ToolState.COMPLETED, "") if result.ok else (ToolState.FAILED, "error")
        if result.is_cut_off:
            state, reason = ToolState.INTERRUPTED, "no_answer"
        change.move(
            call,
            state,
            reason=reason,
            output=storable(result.output),
            summary=storable(result.summary),
            diff=storable(result.diff),
            exit_code=result.exit_code,
            path=Part.path_for(result.path),
            digest=result.digest,
            blocked_hosts=result.blocked_hosts,
            **recording.end_call(change, call, after) if after else owed_snapshot(call),
        )
        if call.may_change and call.changes is None:
            checking.files_changed(change)
        checking.call_finished(change, call, changed_files=bool(call.changes))
        search.index_outputs([call])
