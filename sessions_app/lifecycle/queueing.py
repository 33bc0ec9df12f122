"""A session runs one turn at a time. This decides which, and when a worker is asked for."""

from datetime import datetime, timedelta
from typing import Any

from django.db.models import Q, QuerySet

from sessions_app import catalog, search, sql
from sessions_app.lifecycle import review_gate
from sessions_app.lifecycle.change import Change
from sessions_app.lifecycle.validation import model_after
from sessions_app.models import Session, Turn
from sessions_app.vocabulary import EventType, Trigger, TurnState, WaitingFor

# The fields of a turn that has given up its worker.
RELEASED: dict[str, Any] = {"lease_expires_at": None, "stalled": False}


def add_turn(change: Change, session: Session, trigger: Trigger, **fields: Any) -> Turn:
    review_gate.admit_turn(change)
    fields = {"model": session.model, "variant": session.variant, **fields}
    if session.current_turn_id is None and _awaits_another(session):
        fields.update(state=TurnState.WAITING, waiting_for=WaitingFor.SESSION)
    turn = Turn(
        session=session, trigger=trigger, created_by=change.actor, created_at=change.now, **fields
    )
    sql.insert([turn])
    change.emit(session, EventType.TURN_CREATED, turn, trigger=trigger, state=turn.state)
    search.index_turns([turn])
    return change.track_turn(turn)


def _awaits_another(session: Session) -> bool:
    if session.after_id is None:
        return False
    return Session.objects.exclude(state=TurnState.COMPLETED).filter(pk=session.after_id).exists()


def queue_of(session: Session) -> QuerySet[Turn]:
    return Turn.objects.filter(session=session, position=None).order_by("created_at", "pk")


def next_in_queue(session: Session) -> Turn | None:
    """The first of `queue_of`, which every start and every end of a turn asks for."""
    clause = "WHERE session_id = %s AND position IS NULL ORDER BY created_at, id LIMIT 1"
    return next(iter(sql.fetch(Turn, clause, session.pk)), None)


def holds_queue(current: Turn | None) -> bool:
    """Whether later turns must wait: for this one to end, or for a person to deal with its end."""
    if current is None or current.state == TurnState.COMPLETED:
        return False
    return current.keeps_holding or not current.dismissed_at


def promote_next(change: Change, session: Session) -> None:
    current = change.current_turn(session)
    if not (current and current.is_open) and (turn := next_in_queue(session)):
        turn = change.track_turn(turn)
        _take_model(change, turn, session)
        session.model, session.variant = turn.model, turn.variant
        promote(change, session, turn)


def restate_models(change: Change, session: Session) -> None:
    """After the session's model has changed: have each queued turn show the one it will use."""
    before: Session | Turn = session
    for turn in map(change.track_turn, queue_of(session).defer("prompt")):
        _take_model(change, turn, before)
        before = turn


def _take_model(change: Change, turn: Turn, before: Session | Turn) -> None:
    model, variant = model_after(before, **turn.model_choice)
    provider = catalog.find_provider(model)
    if "variant" in turn.model_choice and provider and variant not in provider.variants:
        variant = ""  # It was chosen for the provider that the session has left.
    if (model, variant) != (turn.model, turn.variant):
        change.update(turn, model=model, variant=variant)


def promote(change: Change, session: Session, turn: Turn, delay: float = 0) -> None:
    if turn.waiting_for == WaitingFor.SESSION:
        _make_current(change, session, turn, wake_at=None)
        return
    _make_current(change, session, turn, change.now + timedelta(seconds=delay))
    change.ring(turn, delay)


def _make_current(change: Change, session: Session, turn: Turn, wake_at: datetime | None) -> None:
    change.emit(session, EventType.TURN_CURRENT, turn)
    change.update(turn, position=session.last_seq, wake_at=wake_at)
    session.current_turn_id = turn.pk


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


def resume_after_subagents(change: Change, session: Session, cut: Turn) -> Turn:
    """It gathers their results, and `delivery` wakes it once all of them have ended."""
    waiting = {"state": TurnState.WAITING, "waiting_for": WaitingFor.SUBAGENT}
    turn = add_turn(change, session, Trigger.RESUME, resumes=cut, **waiting)
    _make_current(change, session, turn, wake_at=None)
    return turn
