"""The fragments of the pages that show many sessions, or the processes behind them."""

from django.conf import settings
from django.http import QueryDict

from dashboard.access.roles import Role
from dashboard.pages import narrowing
from dashboard.pages.filters import SessionFilter
from dashboard.pages.fragments import Fragment, render
from sessions_app.models import Session
from sessions_app.snapshot import one_moment
from sessions_app.timeline import fleet, ready, triage
from sessions_app.timeline.scope import EVERYTHING, Scope


@one_moment()
def trust_line() -> list[Fragment]:
    trust = fleet.trust()
    return [Fragment(id, render(f"{id}.html", None, trust=trust)) for id in ("trust", "watching")]


@one_moment()
def overview(role: Role | None, scope: Scope = EVERYTHING) -> list[Fragment]:
    is_empty = not Session.objects.exists()
    tally, causes, active = triage.tally(scope), triage.causes(scope), triage.active(scope)
    unlisted = tally.needs - sum(len(cause.entries) for cause in causes)
    is_cut = len(active) == triage.MAX_ROWS and triage.count_active(scope) > len(active)
    to_review = ready.listed(scope)
    recent = triage.recently_completed(scope, but=[row.session.pk for row in to_review])
    has_more = len(to_review) == ready.MAX_ROWS and ready.waiting(scope)[ready.MAX_ROWS :].exists()
    contexts: dict[str, dict[str, object]] = {
        "welcome": {
            "has_provider": bool(settings.TURNWATCH.providers),
            "is_watching": bool(settings.TURNWATCH.watch),
        },
        "tally": {"tally": tally},
        "needs": {
            "causes": causes,
            "unlisted": unlisted,
            "needs": tally.needs,
            "ready": len(to_review),
            "has_more": has_more,
        },
        "ready": {"rows": to_review, "has_more": has_more},
        "active": {"entries": active, "has_more": is_cut},
        "recent": {"entries": recent},
    }
    shared = {"is_empty": is_empty, "scope": scope, "narrowed": narrowing.in_links(scope)}
    return [
        Fragment(name, render(f"overview/{name}.html", role, **shared, **context))
        for name, context in contexts.items()
    ]


@one_moment()
def sessions(role: Role | None, query: QueryDict, scope: Scope = EVERYTHING) -> list[Fragment]:
    form = SessionFilter(query)
    page = form.page(scope) if form.is_valid() else None
    html = render("sessions/results.html", role, form=form, page=page, query=query, scope=scope)
    return [Fragment("results", html)]


@one_moment()
def workers() -> list[Fragment]:
    return [Fragment("fleet", render("workers/fleet.html", None, fleet=fleet.fleet()))]
