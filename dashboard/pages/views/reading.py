"""The pages that show many sessions. Every role may read them."""

from django.core.exceptions import BadRequest
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe

from dashboard.access.roles import role_of
from dashboard.pages import charts, lists
from dashboard.pages.filters import InsightsFilter, SessionFilter
from dashboard.pages.fragments import assemble
from sessions_app.snapshot import one_moment
from sessions_app.timeline.insights import PERIODS, turns_behind
from sessions_app.timeline.insights import insights as gather_insights


@require_safe
@never_cache
@one_moment()
def overview(request: HttpRequest) -> HttpResponse:
    return render(request, "overview/page.html", assemble(lists.overview(role_of(request.user))))


@require_safe
@never_cache
@one_moment()
def sessions(request: HttpRequest) -> HttpResponse:
    form = SessionFilter(request.GET)
    context = {"form": form, **assemble(lists.sessions(role_of(request.user), request.GET))}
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
    if "turns" in form.errors:
        raise BadRequest(f"turns: {form.errors['turns'][0]}")
    if not form.is_valid():
        raise BadRequest(f"The period is one of {', '.join(PERIODS)}, and the model a short name.")
    given = {**form.cleaned_data, "period": form.cleaned_data["period"] or "24h"}
    scope = (given["period"], given["model"], given["without_demo"])
    found = gather_insights(*scope)
    context = {"insights": found, "charts": charts.of(found), "periods": PERIODS, **given}
    if given["turns"]:
        context["listed"] = turns_behind(*scope, outcome=given["turns"])
    return render(request, "insights/page.html", context)


@require_safe
@never_cache
def signed_in(request: HttpRequest) -> HttpResponse:
    """A page whose socket is refused asks here. Without a login it is redirected, as anywhere."""
    return HttpResponse(status=204)
