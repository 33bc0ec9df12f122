"""The pages that show many sessions. Every role may read them."""

from uuid import UUID

from django.core.exceptions import BadRequest
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe

from dashboard.access.roles import role_of
from dashboard.pages import charts, lists
from dashboard.pages.filters import InsightsFilter, SessionFilter
from dashboard.pages.fragments import assemble
from dashboard.pages.narrowing import in_links, scope_of
from sessions_app import actions
from sessions_app.models import Session
from sessions_app.snapshot import one_moment
from sessions_app.timeline import ledger, ready
from sessions_app.timeline.insights import PERIODS, requests_behind, turns_behind
from sessions_app.timeline.insights import insights as gather_insights


@require_safe
@never_cache
@one_moment()
def overview(request: HttpRequest) -> HttpResponse:
    fragments = lists.overview(role_of(request.user), scope_of(request))
    context = {"has_sessions": Session.objects.exists(), **assemble(fragments)}
    return render(request, "overview/page.html", context)


@require_safe
@never_cache
@one_moment()
def sessions(request: HttpRequest) -> HttpResponse:
    form = SessionFilter(request.GET)
    fragments = lists.sessions(role_of(request.user), request.GET, scope_of(request))
    context = {"form": form, **assemble(fragments)}
    return render(request, "sessions/page.html", context, status=422 if form.errors else 200)


@require_safe
@never_cache
@one_moment()
def workers(request: HttpRequest) -> HttpResponse:
    return render(request, "workers/page.html", assemble(lists.workers()))


@require_safe
@never_cache
@one_moment()
def insights(request: HttpRequest) -> HttpResponse:
    form = InsightsFilter(request.GET)
    for name in ("turns", "work", "by"):
        if name in form.errors:
            raise BadRequest(f"{name}: {form.errors[name][0]}")
    if not form.is_valid():
        raise BadRequest(f"The period is one of {', '.join(PERIODS)}, and the model a short name.")
    given = {**form.cleaned_data, "period": form.cleaned_data["period"] or "24h"}
    chosen, scope = (given["period"], given["model"], given["without_demo"]), scope_of(request)
    found = gather_insights(*chosen, scope)
    requests = requests_behind(found, scope)
    context = {"insights": found, "charts": charts.of(found), "periods": PERIODS, **given}
    context |= {"scope": scope, "ledger": ledger.of(requests)}
    if given["turns"]:
        context["listed"] = turns_behind(*chosen, given["turns"], scope)
    if given["work"]:
        only = {given["by"]: given["name"]} if given["by"] else {}
        context["behind"] = ledger.sessions_behind(requests, given["work"], **only)
    return render(request, "insights/page.html", context)


@require_safe
@never_cache
@one_moment()
def next_review(request: HttpRequest, pk: UUID) -> HttpResponse:
    """Decided at the press, since colleagues may have kept or discarded some meanwhile."""
    scope, backwards = scope_of(request), request.GET.get("backwards") == "1"
    if other := ready.next_to(get_object_or_404(Session, pk=pk), scope, backwards):
        return redirect(f"{reverse('changes', args=[other.pk])}?round=1{in_links(scope)}")
    return redirect(reverse("overview", query=scope.filters))


@require_safe
@never_cache
def look_at_ready(request: HttpRequest) -> HttpResponse:
    """Apart from the page, which would wait for a snapshot a row. What it finds arrives live."""
    for pk in ready.checked(scope_of(request)):
        actions.look_at_files(pk)
    return HttpResponse(status=204)


@require_safe
@never_cache
def signed_in(request: HttpRequest) -> HttpResponse:
    """A page whose socket is refused asks here. Without a login it is redirected, as anywhere."""
    return HttpResponse(status=204)
