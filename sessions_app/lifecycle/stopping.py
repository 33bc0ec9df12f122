"""Stop: cancels a session's turns and those of all its descendants.

Only open turns are loaded, so subagents that have finished cost nothing.
"""

import time
from collections.abc import Collection
from functools import partial
from itertools import takewhile
from uuid import UUID

from sessions_app import sql
from sessions_app.lifecycle import delivery, queueing, sets
from sessions_app.lifecycle.change import Change, changing
from sessions_app.lifecycle.settling import cut, error_fields
from sessions_app.lifecycle.validation import require_native
from sessions_app.models import Part, Session, Turn
from sessions_app.refusals import NothingToDo
from sessions_app.transitions import OPEN_TOOL, OPEN_TURN
from sessions_app.values import Failure
from sessions_app.vocabulary import ErrorKind, EventType, TurnState

# A worker that answers in this time stores the last of the text and ends its processes first.
WORKER_GRACE_SECONDS = 0.5
NOTHING_OPEN = "There was nothing left to stop."
_CANCELLED = Failure(ErrorKind.CANCELLED)


def stop(session_id: UUID, actor: str, grace: float = WORKER_GRACE_SECONDS) -> bool:
    """Returns whether anything was open. All of it is settled by then."""
    return sets.did_anything(stop_all([sql.as_id(Session, session_id)], actor, grace))


def stop_all(
    session_ids: Collection[UUID], actor: str, grace: float = WORKER_GRACE_SECONDS
) -> sets.Results[None]:
    """A session that is named with one of its ancestors stops as that one's descendant."""
    running: list[UUID] = []
    results = sets.decide(session_ids, actor, partial(_stop_tree, running=running))
    unsettled = Turn.objects.filter(pk__in=running, ended_at=None)
    deadline = time.monotonic() + grace
    while unsettled.exists() and time.monotonic() < deadline:
        time.sleep(0.02)
    for root_id in set(unsettled.values_list("session__root_id", flat=True)):
        with changing(root_id, actor) as forced:
            for turn in unsettled.filter(session__root=root_id).order_by("session__depth"):
                cut(forced, forced.track_turn(turn), _CANCELLED)
    return results


def _stop_tree(change: Change, named: list[Session], running: list[UUID]) -> sets.Results[None]:
    """Adds to `running` the turns that are left for their workers to end."""
    require_native(change.root)
    results: sets.Results[None] = {session.pk: NothingToDo(NOTHING_OPEN) for session in named}
    # Each current turn, and whether it stops only because an ancestor does.
    current: list[tuple[Turn, bool]] = []
    for turn in _open_turns(change, named[0].depth):
        session = change.session(turn.session_id)
        line = takewhile(lambda each: each.depth >= named[0].depth, change.lineage(session))
        stopped_by = [each.pk for each in line if each.pk in results]
        results.update(dict.fromkeys(stopped_by))
        if stopped_by and turn.position is None:
            fields = error_fields(_CANCELLED)
            change.move(turn, TurnState.CANCELLED, position=session.last_seq + 1, **fields)
        elif stopped_by:
            current.append((turn, stopped_by[-1] != session.pk))

    with_other_calls = _settle_task_calls(change, {turn.session_id for turn, _ in current})
    for turn, is_descendant in current:
        # Whoever stops a parent means its children too, so they are not reported as dropped.
        marks = {
            "stop_requested": True,
            "stopped_by": change.actor,
            "dismissed_at": change.now if is_descendant else None,
        }
        if turn.state == TurnState.RUNNING:
            change.update(turn, **marks)
            change.emit(change.session(turn.session_id), EventType.TURN_STOP_REQUESTED, turn)
            running.append(turn.pk)
        elif is_descendant and turn.session_id not in with_other_calls:
            # Most of a large tree: nothing of it is open, and its parent has stopped already.
            idle = {"waiting_for": "", "wake_at": None, **queueing.RELEASED}
            change.move(turn, TurnState.CANCELLED, **marks, **idle, **error_fields(_CANCELLED))
        else:
            change.update(turn, **marks)
            cut(change, turn, _CANCELLED)
    return results


def _open_turns(change: Change, depth: int) -> list[Turn]:
    """Parents first, or a child's end would wake its parent."""
    found = Turn.objects.filter(
        state__in=OPEN_TURN, session__root=change.root, session__depth__gte=depth
    )
    turns = list(found.select_related("session").order_by("session__depth", "created_at", "pk"))
    for turn in turns:
        change.track(turn.session)
    return [change.track_turn(turn) for turn in turns]


def _settle_task_calls(change: Change, session_ids: set[UUID]) -> set[UUID]:
    """Returns the sessions that still have calls open."""
    found = Part.objects.filter(session__in=session_ids, ended_at=None, state__in=OPEN_TOOL)
    calls = list(found.select_related("attempt").order_by("index"))
    delivery.settle_calls(change, [call for call in calls if call.child_id])
    return {call.session_id for call in calls if not call.child_id}
