"""Starts a session whose first turn waits for the one that its `after` names.

The sweeper finds it, since the two are different trees, and so never share a transaction.
"""

from uuid import UUID

from django.db.models import F, OuterRef, QuerySet, Subquery, TextField, Value
from django.db.models.fields.json import KT
from django.db.models.functions import Coalesce

from sessions_app.lifecycle import queueing
from sessions_app.lifecycle.change import changing, changing_session
from sessions_app.models import Event, Session, Turn
from sessions_app.refusals import Conflict
from sessions_app.vocabulary import EventType, TurnState, WaitingFor

_DELETED = "deleted"


def turns_with_news() -> QuerySet[Turn]:
    """Those whose first session is not in the state that they were last told of."""
    told = Event.objects.filter(
        session=OuterRef("session"), type=EventType.SESSION_UPDATED, data__has_key="after_status"
    )
    last = told.order_by("-seq").annotate(status=KT("data__after_status")).values("status")[:1]
    waiting = Turn.objects.filter(state=TurnState.WAITING, waiting_for=WaitingFor.SESSION)
    return waiting.alias(
        known=Coalesce(Subquery(last), Value(""), output_field=TextField()),
        actual=Coalesce("session__after__state", Value(_DELETED), output_field=TextField()),
    ).exclude(known=F("actual"))


def catch_up(turn_id: UUID, root_id: UUID) -> None:
    """The event also has its page drawn anew, and its need of a person judged again."""
    with changing(root_id) as change:
        turn = change.turn(turn_id)
        if turn.waiting_for != WaitingFor.SESSION:
            return
        first = Session.objects.filter(followers=turn.session_id)
        state = first.values_list("state", flat=True).first() or _DELETED
        if state == TurnState.COMPLETED:
            queueing.wake(change, turn)
        else:
            session = change.session(turn.session_id)
            change.emit(session, EventType.SESSION_UPDATED, after_status=state)


def release(session_id: UUID, actor: str) -> None:
    """A person starts it without waiting any longer."""
    with changing_session(session_id, actor) as (change, session):
        turn = change.current_turn(session)
        if turn is None or turn.waiting_for != WaitingFor.SESSION:
            raise Conflict("This session is not waiting for another one.")
        queueing.wake(change, turn)
