from django import template

from sessions_app.models import Session
from sessions_app.timeline import SessionView
from sessions_app.vocabulary import IDLE, TurnState

register = template.Library()

_STATES: dict[str, str] = {
    IDLE: "has not been asked anything yet",
    TurnState.FAILED: "failed",
    TurnState.INTERRUPTED: "was interrupted",
    TurnState.ABORTED: "was aborted",
    TurnState.CANCELLED: "was stopped",
    TurnState.COMPLETED: "has just completed",
}


@register.filter
def awaited(session: SessionView) -> Session | None:
    """The session that its `after` names, unless that was deleted."""
    return Session.objects.filter(followers=session.id).only("title", "state").first()


@register.filter
def in_words(state: str) -> str:
    return _STATES.get(state, f"is {state}")
