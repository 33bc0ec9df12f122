"""What a running turn does next. It is read from the rows, so any worker can carry a turn on."""

from dataclasses import dataclass
from itertools import takewhile
from uuid import UUID

from sessions_app.lifecycle import queueing
from sessions_app.lifecycle.approvals import needs_approval
from sessions_app.lifecycle.delegation import start_tasks
from sessions_app.lifecycle.guards import breached_guard
from sessions_app.lifecycle.leases import Lease, holding
from sessions_app.lifecycle.parts import open_parts
from sessions_app.lifecycle.settling import settle
from sessions_app.models import Chunk, Part, Session, Turn
from sessions_app.text import storable
from sessions_app.values import ToolResult
from sessions_app.vocabulary import ToolState, TurnState, WaitingFor


@dataclass(frozen=True)
class Ask:
    """Send the next request."""

    session: Session
    turn: Turn


@dataclass(frozen=True)
class RunTool:
    """The call is stored as `running`. It is handed out this once and never again."""

    call: Part
    workspace: str


def advance(lease: Lease, hand_back: bool = False) -> Ask | RunTool | None:
    """None means that the worker is done with the turn: it waits, has ended or is queued again."""
    with holding(lease) as (change, turn):
        session = change.session(turn.session_id)
        if hand_back:
            queueing.wake(change, turn)
            return None

        calls = open_parts(turn)
        if tasks := list(takewhile(lambda call: call.is_task, calls)):
            if start_tasks(change, session, turn, tasks):
                queueing.park(change, turn, WaitingFor.SUBAGENT)
                return None
            calls = calls[len(tasks) :]

        if calls and needs_approval(change, session, calls[0]):
            change.move(calls[0], ToolState.AWAITING_APPROVAL)
            queueing.park(change, turn, WaitingFor.APPROVAL)
            return None
        if calls:
            change.move(calls[0], ToolState.RUNNING, started_at=change.now)
            return RunTool(calls[0], session.workspace)
        if failure := breached_guard(change.root, turn):
            settle(change, turn, TurnState.FAILED, failure)
            return None
        return Ask(session, turn)


def finish_tool(lease: Lease, part_id: UUID, result: ToolResult) -> None:
    # A result that is known is kept even after Stop: to call it unknown would be false.
    with holding(lease, even_if_stopped=True) as (change, turn):
        call = Part.objects.select_related("attempt").get(pk=part_id)
        change.update(turn, progress_at=change.now)
        Chunk.objects.filter(part=call).delete()
        change.move(
            call,
            ToolState.COMPLETED if result.ok else ToolState.FAILED,
            reason="" if result.ok else "error",
            output=storable(result.output),
            summary=storable(result.summary),
            diff=storable(result.diff),
            exit_code=result.exit_code,
        )
