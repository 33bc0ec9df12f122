"""The fragments of the pages that show many sessions, or the processes behind them."""

from django.conf import settings
from django.http import QueryDict

from dashboard.access.roles import Role
from dashboard.pages.filters import SessionFilter
from dashboard.pages.fragments import Fragment, render
from sessions_app.models import Session
from sessions_app.snapshot import one_moment
from sessions_app.timeline import fleet, ready, triage


@one_moment()
def trust_line() -> list[Fragment]:
    trust = fleet.trust()
    return [Fragment(id, render(f"{id}.html", None, trust=trust)) for id in ("trust", "watching")]


@one_moment()
def overview(role: Role | None) -> list[Fragment]:
    is_empty = not Session.objects.exists()
    tally, causes, active = triage.tally(), triage.causes(), triage.active()
    unlisted = tally.needs - sum(len(cause.entries) for cause in causes)
    is_cut = len(active) == triage.MAX_ROWS and triage.count_active() > len(active)
    to_review = ready.listed()
    in_review = {row.session.pk for row in to_review}
    recent = [each for each in triage.recently_completed() if each.row.session.id not in in_review]
    has_more = len(to_review) == ready.MAX_ROWS and ready.waiting()[ready.MAX_ROWS :].exists()
    contexts: dict[str, dict[str, object]] = {
        "welcome": {
            "has_provider": bool(settings.TURNWATCH.providers),
            "is_watching": bool(settings.TURNWATCH.watch),
        },
        "tally": {"tally": tally},
        "needs": {"causes": causes, "unlisted": unlisted, "needs": tally.needs},
        "ready": {"rows": to_review, "has_more": has_more},
        "active": {"entries": active, "has_more": is_cut},
        "recent": {"entries": recent},
    }
    return [
        Fragment(name, render(f"overview/{name}.html", role, is_empty=is_empty, **context))
        for name, context in contexts.items()
    ]


@one_moment()
def sessions(role: Role | None, query: QueryDict) -> list[Fragment]:
    form = SessionFilter(query)
    page = form.page() if form.is_valid() else None
    html = render("sessions/results.html", role, form=form, page=page, query=query)
    return [Fragment("results", html)]


@one_moment()
def workers() -> list[Fragment]:
    return [Fragment("fleet", render("workers/fleet.html", None, fleet=fleet.fleet()))]
