"""A session runs one turn at a time. This decides which, and when a worker is asked for."""

from datetime import timedelta
from typing import Any

from django.db.models import Q, QuerySet

from sessions_app import search
from sessions_app.lifecycle.change import Change
from sessions_app.models import Session, Turn
from sessions_app.vocabulary import Trigger, TurnState, WaitingFor

# The fields of a turn that has given up its worker.
RELEASED: dict[str, Any] = {"lease_expires_at": None, "stalled": False}


def add_turn(change: Change, session: Session, trigger: Trigger, **fields: Any) -> Turn:
    fields = {"model": session.model, "variant": session.variant, **fields}
    turn = Turn.objects.create(
        session=session, trigger=trigger, created_by=change.actor, created_at=change.now, **fields
    )
    change.emit(session, "turn.created", turn, trigger=trigger, state=turn.state)
    if turn.prompt:
        search.index(session.pk, [turn.prompt])
    return change.track_turn(turn)


def queue_of(session: Session) -> QuerySet[Turn]:
    return Turn.objects.filter(session=session, position=None).order_by("created_at", "pk")


def holds_queue(current: Turn | None) -> bool:
    """Whether later turns must wait: for this one to end, or for a person to deal with its end."""
    return bool(current and current.state != TurnState.COMPLETED and not current.dismissed_at)


def promote_next(change: Change, session: Session) -> None:
    current = change.current_turn(session)
    if not (current and current.is_open) and (turn := queue_of(session).first()):
        promote(change, session, change.track_turn(turn))


def promote(change: Change, session: Session, turn: Turn, delay: float = 0) -> None:
    change.emit(session, "turn.current", turn)
    change.update(turn, position=session.last_seq, wake_at=change.now + timedelta(seconds=delay))
    session.current_turn_id = turn.pk
    change.ring(turn, delay)


def park(change: Change, turn: Turn, waiting_for: WaitingFor, delay: float | None = None) -> None:
    wake_at = None if delay is None else change.now + timedelta(seconds=delay)
    change.move(turn, TurnState.WAITING, waiting_for=waiting_for, wake_at=wake_at, **RELEASED)
    if delay is not None:
        change.ring(turn, delay)


def wake(change: Change, turn: Turn) -> None:
    change.move(turn, TurnState.QUEUED, waiting_for="", wake_at=change.now, **RELEASED)
    change.ring(turn)


def resumable_turn(session: Session) -> Turn | None:
    """The last turn that started, once it has settled short of what was asked of it."""
    turns = Turn.objects.filter(session=session, position__isnull=False)
    began = Q(started_at__isnull=False) | Q(trigger=Trigger.RESUME) | Q(call__isnull=False)
    began |= Q(pk=session.current_turn_id, trigger=Trigger.SUBAGENT_RESULT)
    turn = turns.filter(began | Q(ended_at=None)).order_by("-position").first()
    if turn is None or turn.is_open:
        return None
    succeeded = turn.answered if session.parent_id else turn.state == TurnState.COMPLETED
    return None if succeeded else turn


def resume_turn(
    change: Change, session: Session, cut: Turn, delay: float = 0, **fields: Any
) -> Turn:
    """It goes ahead of the queue."""
    if delay:
        fields.update(state=TurnState.WAITING, waiting_for=WaitingFor.RETRY)
    turn = add_turn(change, session, Trigger.RESUME, resumes=cut, **fields)
    promote(change, session, turn, delay)
    return turn
