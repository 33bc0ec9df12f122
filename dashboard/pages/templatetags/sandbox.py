from typing import Any

from django import template
from django.conf import settings

from sessions_app.timeline import SessionView

register = template.Library()


@register.inclusion_tag("session/bounds.html")
def sandbox_bounds(session: SessionView) -> dict[str, Any]:
    return {"session": session, "bounds": settings.TURNWATCH.sandbox}
