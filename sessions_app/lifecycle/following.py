"""Starts a session whose first turn waits for the one that its `after` names.

The sweeper finds it, since the two are different trees, and so never share a transaction.
"""

from uuid import UUID

from django.db.models import QuerySet

from sessions_app.lifecycle import queueing
from sessions_app.lifecycle.change import changing, changing_session
from sessions_app.models import Turn
from sessions_app.refusals import Conflict
from sessions_app.vocabulary import TurnState, WaitingFor


def ready_turns() -> QuerySet[Turn]:
    waiting = Turn.objects.filter(state=TurnState.WAITING, waiting_for=WaitingFor.SESSION)
    return waiting.filter(session__after__state=TurnState.COMPLETED)


def start(turn_id: UUID, root_id: UUID) -> None:
    with changing(root_id) as change:
        turn = change.turn(turn_id)
        if turn.waiting_for == WaitingFor.SESSION:
            queueing.wake(change, turn)


def release(session_id: UUID, actor: str) -> None:
    """A person starts it without waiting any longer."""
    with changing_session(session_id, actor) as (change, session):
        turn = change.current_turn(session)
        if turn is None or turn.waiting_for != WaitingFor.SESSION:
            raise Conflict("This session is not waiting for another one.")
        queueing.wake(change, turn)
