"""A session's page, and what it loads on request."""

import json
from uuid import UUID

from django.core.exceptions import BadRequest
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render
from django.urls import path
from django.utils.html import escape
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe

from dashboard.access.roles import role_of
from dashboard.pages import markup
from dashboard.pages.cards import proposed_change
from dashboard.pages.fragments import assemble, joined
from dashboard.pages.session_page import ATTEMPTS_PER_PAGE, SessionPage
from sessions_app import catalog, timeline
from sessions_app.models import Note, Part, Turn
from sessions_app.text import storable
from sessions_app.timeline import ToolView
from sessions_app.timeline.views import part_view

MAX_ATTEMPTS_FROM_A_LINK = 400
MAX_POSITION = 2**31 - 1


@require_safe
@never_cache
def session(request: HttpRequest, pk: UUID) -> HttpResponse:
    page = _page(request, pk)
    stretch = timeline.read(page.session, limit=_attempts_to_show(request, page))
    turns = [page.frame(), page.earlier(stretch), *page.turns(stretch)]
    context = {
        **assemble([*turns, *page.surroundings(stretch)]),
        "here": page.tree.here,
        "models": catalog.offered_models(),
    }
    return render(request, "session/page.html", context)


@require_safe
def earlier(request: HttpRequest, pk: UUID) -> HttpResponse:
    page = _page(request, pk)
    before = _position(request, "before")
    stretch = timeline.read(page.session, before=before, limit=ATTEMPTS_PER_PAGE)
    return HttpResponse(joined([*page.turns(stretch), page.earlier(stretch)]))


@require_safe
def whole_prompt(request: HttpRequest, pk: UUID) -> HttpResponse:
    return HttpResponse(escape(get_object_or_404(Turn, pk=pk).prompt))


@require_safe
def whole_note(request: HttpRequest, pk: UUID) -> HttpResponse:
    return HttpResponse(escape(get_object_or_404(Note, pk=pk).text))


@require_safe
def whole_text(request: HttpRequest, pk: UUID, field: str) -> HttpResponse:
    """What a card had no room for."""
    call = part_view(get_object_or_404(Part, pk=pk), "")
    if not isinstance(call, ToolView):
        raise Http404
    if field in ("diff", "proposal"):
        return HttpResponse(markup.diff(call.diff or proposed_change(call)))
    texts = {
        "output": markup.without_terminal_codes(call.output or ""),
        "told": call.told or "",
        "input": storable(json.dumps(call.input, indent=2, ensure_ascii=False)),
    }
    if field not in texts:
        raise Http404
    return HttpResponse(escape(texts[field]))


def _page(request: HttpRequest, pk: UUID) -> SessionPage:
    found = get_object_or_404(timeline.sessions_for_reading(), pk=pk)
    return SessionPage(found, role_of(request.user))


def _attempts_to_show(request: HttpRequest, page: SessionPage) -> int:
    """A link to an old card brings everything from there on."""
    if "from" not in request.GET:
        return ATTEMPTS_PER_PAGE
    later = page.session.attempts.filter(position__gte=_position(request, "from"))
    return max(ATTEMPTS_PER_PAGE, later[:MAX_ATTEMPTS_FROM_A_LINK].count())


def _position(request: HttpRequest, name: str) -> int:
    given = request.GET.get(name, "")
    if not (given.isdecimal() and len(given) <= 10 and 0 < int(given) <= MAX_POSITION):
        raise BadRequest(f"“{name}” must be a position in the session: a whole number above zero.")
    return int(given)


# Include these last: the final one takes any word after a call's id.
urlpatterns = [
    path("sessions/<uuid:pk>/", session, name="session"),
    path("sessions/<uuid:pk>/earlier/", earlier, name="earlier"),
    path("notes/<uuid:pk>/", whole_note, name="whole-note"),
    path("turns/<uuid:pk>/prompt/", whole_prompt, name="whole-prompt"),
    path("tool-calls/<uuid:pk>/<slug:field>/", whole_text, name="whole-text"),
]
