"""What a running turn does next. It is read from the rows, so any worker can carry a turn on."""

from dataclasses import dataclass, field
from itertools import takewhile
from uuid import UUID

from django.db.models import F
from django.db.models.functions import Length

from sessions_app import search, tools
from sessions_app.lifecycle import queueing
from sessions_app.lifecycle.approvals import needs_approval
from sessions_app.lifecycle.change import Change
from sessions_app.lifecycle.delegation import start_tasks
from sessions_app.lifecycle.guards import breached_guard, stop_if_circling
from sessions_app.lifecycle.leases import Lease, holding
from sessions_app.lifecycle.parts import open_parts
from sessions_app.lifecycle.settling import settle
from sessions_app.models import Chunk, Part, Session, Turn
from sessions_app.models.part import OutputPiece
from sessions_app.text import storable
from sessions_app.tools.context import Kept
from sessions_app.tools.output import KEPT_END, KEPT_START, name_from
from sessions_app.values import ToolResult
from sessions_app.vocabulary import NotRun, ToolState, TurnState, WaitingFor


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
    session: Session = field(default_factory=Session)


@dataclass(frozen=True)
class Preview:
    """Work out what the call would change, and give that to `ask_with_preview`.

    It is a step of its own so that no disk is waited for under the database's write lock.
    """

    call: Part
    workspace: str
    session: Session


def advance(
    lease: Lease, hand_back: bool = False, can_preview: bool = False
) -> Ask | RunTool | Preview | None:
    """None means that the worker is done with the turn: it waits, has ended or is queued again."""
    with holding(lease) as (change, turn):
        session = change.session(turn.session_id)
        if hand_back:
            queueing.wake(change, turn)
            return None

        calls = open_parts(turn, limit=1)
        if calls and calls[0].index > 0 and stop_if_circling(change, turn):
            return None
        if calls and calls[0].is_task:
            calls = open_parts(turn)
            tasks = list(takewhile(lambda call: call.is_task, calls))
            if start_tasks(change, session, turn, tasks):
                queueing.park(change, turn, WaitingFor.SUBAGENT)
                return None
            calls = calls[len(tasks) :]

        if calls and needs_approval(change, session, calls[0]):
            if can_preview and tools.has_preview(calls[0].name):
                return Preview(calls[0], session.workspace, session)
            _ask_a_person(change, turn, calls[0])
            return None
        if calls:
            change.move(calls[0], ToolState.RUNNING, started_at=change.now)
            return RunTool(calls[0], session.workspace, session)
        if failure := breached_guard(change.root, turn):
            settle(change, turn, TurnState.FAILED, failure)
            return None
        return Ask(session, turn)


def ask_with_preview(lease: Lease, part_id: UUID, preview: ToolResult) -> bool:
    """Returns whether the worker still holds the turn. Nobody is asked about a call that fails."""
    with holding(lease) as (change, turn):
        call = Part.objects.select_related("attempt").get(pk=part_id)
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
            path=Part.path_for(result.path),
            digest=result.digest,
            blocked_hosts=result.blocked_hosts,
        )
        search.index_outputs([call])
