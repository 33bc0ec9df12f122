"""What a session's model was given, for Details. It is long, so it is sent on request."""

from uuid import UUID

from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render
from django.views.decorators.http import require_safe

from sessions_app import toolsets
from sessions_app.instructions.nested import name_in
from sessions_app.lifecycle.briefing import AUTHOR
from sessions_app.models import Session


@require_safe
def given(request: HttpRequest, pk: UUID) -> HttpResponse:
    session = get_object_or_404(Session, pk=pk)
    notes = session.notes.filter(created_by=AUTHOR).exclude(attempt=None).order_by("created_at")
    context = {
        "system_prompt": session.system_prompt,
        "briefing": session.briefing or {},
        "tools": list(toolsets.built_in(session)),
        "nested": list(dict.fromkeys(map(name_in, notes.values_list("text", flat=True)))),
    }
    return render(request, "session/given_whole.html", context)
