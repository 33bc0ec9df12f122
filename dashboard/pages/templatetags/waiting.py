from django import template

from sessions_app.models import Session
from sessions_app.timeline import SessionView

register = template.Library()


@register.filter
def awaited(session: SessionView) -> Session | None:
    """The session that its `after` names, unless that was deleted."""
    return Session.objects.filter(followers=session.id).only("title").first()
