"""A session's page, and what it loads on request."""

from uuid import UUID

from django.core.exceptions import BadRequest
from django.db import connection
from django.db.models import F
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render
from django.urls import path
from django.utils.html import escape, format_html
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe

from dashboard.access.roles import role_of
from dashboard.looking import one_moment_of
from dashboard.pages import diffs, markup
from dashboard.pages.cards import SUBJECT_CHARACTERS, proposed_change
from dashboard.pages.fragments import assemble, joined
from dashboard.pages.session_page import ATTEMPTS_PER_PAGE, SessionPage
from sessions_app import catalog, outputs, timeline
from sessions_app.models import Attempt, Note, Part, Session, Turn
from sessions_app.snapshot import one_moment
from sessions_app.text import clip
from sessions_app.timeline import ToolView
from sessions_app.timeline.reading import failed_calls
from sessions_app.timeline.views import part_view

MAX_ATTEMPTS_FROM_A_LINK = 400
# Indenting deeply nested arguments makes them some sixty times as long.
MAX_POSITION = 2**31 - 1


@require_safe
@never_cache
def session(request: HttpRequest, pk: UUID) -> HttpResponse:
    """A link to an old card brings everything from there on, or else the stretch that it begins."""
    with one_moment_of(lambda: _find(pk)) as found:
        page = _page_of(request, found)
        linked = _attempts_from(page, _position(request, "from")) if "from" in request.GET else []
        is_far = len(linked) > MAX_ATTEMPTS_FROM_A_LINK
        limit = ATTEMPTS_PER_PAGE if is_far else max(ATTEMPTS_PER_PAGE, len(linked))
        oldest = newest = timeline.read(page.session, limit=limit)
        turns = []
        if is_far:
            unloaded = linked[ATTEMPTS_PER_PAGE]
            oldest = timeline.read(page.session, before=unloaded.position, limit=ATTEMPTS_PER_PAGE)
            turns = [*page.turns(oldest), page.gap(unloaded, newest.earlier)]
        # A turn may be in both stretches.
        by_id = {fragment.id: fragment for fragment in (*turns, *page.turns(newest))}
        fragments = [
            page.frame(),
            page.earlier(oldest),
            *by_id.values(),
            *page.surroundings(newest),
        ]
        context = {
            **assemble(fragments),
            "here": page.tree.here,
            "models": catalog.offered_models(),
        }
        response = render(request, "session/page.html", context)
    return _formatted(response, page)


@require_safe
def earlier(request: HttpRequest, pk: UUID) -> HttpResponse:
    with one_moment():
        page = _page(request, pk)
        before = _position(request, "before")
        stretch = timeline.read(page.session, before=before, limit=ATTEMPTS_PER_PAGE)
        response = HttpResponse(joined([*page.turns(stretch), page.earlier(stretch)]))
    return _formatted(response, page)


@require_safe
def later(request: HttpRequest, pk: UUID) -> HttpResponse:
    """The next stretch of a gap."""
    with one_moment():
        page, before = _page(request, pk), _position(request, "before")
        gap = [a for a in _attempts_from(page, _position(request, "from")) if a.position < before]
        if not gap:
            raise Http404
        rest = gap[ATTEMPTS_PER_PAGE : ATTEMPTS_PER_PAGE + 1]
        end = rest[0].position if rest else before
        stretch = timeline.read(page.session, since=gap[0].position, before=end)
        gaps = [page.gap(gap[0], None), *(page.gap(first, before) for first in rest)]
        response = HttpResponse(joined([*page.turns(stretch), *gaps]))
    return _formatted(response, page)


@require_safe
@never_cache
def failures(request: HttpRequest, pk: UUID) -> HttpResponse:
    """A link to each failed call, oldest first."""
    found = _find(pk)
    failed = failed_calls(found).annotate(position=F("attempt__position"))
    calls = [
        {
            "id": call.pk,
            "position": call.position,
            "name": call.name,
            "subject": markup.revealed(clip(call.subject, SUBJECT_CHARACTERS)),
            "summary": clip(call.summary, SUBJECT_CHARACTERS),
        }
        for call in failed.only("name", "arguments", "summary")
        .order_by("position", "index")
        .iterator(100)
    ]
    return render(request, "session/failures.html", {"session": found, "calls": calls})


@require_safe
def more_parts(request: HttpRequest, pk: UUID) -> HttpResponse:
    with one_moment():
        row = get_object_or_404(Attempt, pk=pk)
        page = _page(request, row.session_id)
        stretch = timeline.read(page.session, since=row.position, before=row.position + 1)
        [turn] = (turn for turn in stretch.turns if turn.attempts)
        response = HttpResponse(page.more_parts(turn, turn.attempts[0]))
    return _formatted(response, page)


@require_safe
def whole_prompt(request: HttpRequest, pk: UUID) -> HttpResponse:
    return HttpResponse(escape(get_object_or_404(Turn, pk=pk).prompt))


@require_safe
def whole_note(request: HttpRequest, pk: UUID) -> HttpResponse:
    return HttpResponse(escape(get_object_or_404(Note, pk=pk).text))


@require_safe
@one_moment()
def whole_text(request: HttpRequest, pk: UUID, field: str) -> HttpResponse:
    """What a card had no room for."""
    part = get_object_or_404(Part, pk=pk)
    call = part_view(part, "")
    if not isinstance(call, ToolView):
        if field != "text":
            raise Http404
        return HttpResponse(markup.in_blocks(call.text))
    if field in ("diff", "proposal"):
        return HttpResponse(markup.diff(call.diff or proposed_change(call)))
    if field == "lines":
        return _numbered(part)
    if field == "output":
        return HttpResponse(markup.in_blocks(markup.as_on_a_terminal(outputs.whole(part))))
    texts = {
        "told": call.told or "",
        "input": markup.as_json(call.input),
    }
    if field not in texts:
        raise Http404
    return HttpResponse(markup.in_blocks(texts[field]))


def _numbered(call: Part) -> HttpResponse:
    diff = diffs.read(call.path, call.diff, whole=True)
    if diff.lines_left_out:
        return HttpResponse(format_html('<span class="diff">{}</span>', markup.diff(call.diff)))
    return HttpResponse(diffs.as_html(diff, takes_comments=False))


def _find(pk: UUID) -> Session:
    return get_object_or_404(timeline.sessions_for_reading(), pk=pk)


def _page(request: HttpRequest, pk: UUID) -> SessionPage:
    return _page_of(request, _find(pk))


def _page_of(request: HttpRequest, found: Session) -> SessionPage:
    return SessionPage(found, role_of(request.user), formats_later=True)


def _formatted(response: HttpResponse, page: SessionPage) -> HttpResponse:
    """Slow Markdown must not keep a pooled connection from other requests."""
    if connection.vendor != "sqlite" and not connection.in_atomic_block:
        connection.close()
    response.content = page.formatted(response.text)
    return response


def _attempts_from(page: SessionPage, position: int) -> list[Attempt]:
    """Their places only, and one more than a link may bring."""
    attempts = Attempt.objects.filter(session=page.session, position__gte=position)
    places = attempts.only("position", "turn").order_by("position")
    return list(places[: MAX_ATTEMPTS_FROM_A_LINK + 1])


def _position(request: HttpRequest, name: str) -> int:
    given = request.GET.get(name, "")
    if not (given.isdecimal() and len(given) <= 10 and 0 < int(given) <= MAX_POSITION):
        raise BadRequest(f"“{name}” must be a position in the session: a whole number above zero.")
    return int(given)


# Include these last: the final one takes any word after a call's id.
urlpatterns = [
    path("sessions/<uuid:pk>/", session, name="session"),
    path("sessions/<uuid:pk>/earlier/", earlier, name="earlier"),
    path("sessions/<uuid:pk>/later/", later, name="later"),
    path("sessions/<uuid:pk>/failures/", failures, name="failures"),
    path("attempts/<uuid:pk>/parts/", more_parts, name="more-parts"),
    path("notes/<uuid:pk>/", whole_note, name="whole-note"),
    path("turns/<uuid:pk>/prompt/", whole_prompt, name="whole-prompt"),
    path("tool-calls/<uuid:pk>/<slug:field>/", whole_text, name="whole-text"),
]
