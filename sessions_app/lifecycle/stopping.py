"""Stop: cancels a session's turns and those of all its descendants."""

import time
from uuid import UUID

from sessions_app.lifecycle import queueing
from sessions_app.lifecycle.change import Change, changing, changing_session
from sessions_app.lifecycle.settling import cut, error_fields
from sessions_app.lifecycle.validation import require_native
from sessions_app.models import Session, Turn
from sessions_app.values import Failure
from sessions_app.vocabulary import ErrorKind, TurnState

# A worker that answers in this time stores the last of the text and ends its processes first.
WORKER_GRACE_SECONDS = 0.7
_CANCELLED = Failure(ErrorKind.CANCELLED)


def stop(session_id: UUID, actor: str, grace: float = WORKER_GRACE_SECONDS) -> bool:
    """Returns whether anything was open. All of it is settled by then."""
    with changing_session(session_id, actor) as (change, top):
        require_native(top)
        running = [pk for session in change.subtree(top) if (pk := _stop_one(change, session, top))]
    unsettled = Turn.objects.filter(pk__in=running, ended_at=None)
    deadline = time.monotonic() + grace
    while unsettled.exists():
        if time.monotonic() >= deadline:
            with changing(top.root_id, actor) as forced:
                for turn in unsettled.order_by("session__depth"):
                    cut(forced, forced.track_turn(turn), _CANCELLED)
            break
        time.sleep(0.02)
    return change.changed_anything


def _stop_one(change: Change, session: Session, top: Session) -> UUID | None:
    """Returns the turn, if it is left for its worker to end."""
    for queued in queueing.queue_of(session):
        turn = change.track_turn(queued)
        change.move(
            turn, TurnState.CANCELLED, position=session.last_seq + 1, **error_fields(_CANCELLED)
        )
    current = change.current_turn(session)
    if current is None or not current.is_open:
        return None
    # Whoever stops a parent means its children too, so they are not reported as dropped.
    dismissed_at = None if session is top else change.now
    change.update(current, stop_requested=True, stopped_by=change.actor, dismissed_at=dismissed_at)
    if current.state == TurnState.RUNNING:
        change.emit(session, "turn.stop_requested", current)
        return current.pk
    cut(change, current, _CANCELLED)
    return None
