from collections import Counter
from collections.abc import Collection
from pathlib import PurePath
from typing import Any

from django import template
from django.http import HttpRequest

from dashboard.access.roles import actor_of
from dashboard.pages import narrowing
from sessions_app.mirrors import sources
from sessions_app.models import Session
from sessions_app.timeline import ready, scope, standing, triage
from sessions_app.timeline.ledger import Account

register = template.Library()


@register.filter
def folder_name(path: str) -> str:
    return PurePath(path).name or path


def _short_names(paths: Collection[str]) -> dict[str, str]:
    """A folder's name, with as many of those above it as tell it from the others."""
    uses = Counter(end for path in paths for end in _ends_of(path))
    return {path: next((end for end in _ends_of(path) if uses[end] == 1), path) for path in paths}


def _ends_of(path: str) -> list[str]:
    parts = PurePath(path).parts
    return [str(PurePath(*parts[-count:])) for count in range(1, len(parts) + 1)]


@register.filter
def named(accounts: dict[str, Account]) -> list[tuple[str, str, Account]]:
    return [(owner, name, accounts[owner]) for owner, name in _short_names(accounts).items()]


@register.filter
def work_summary(root: Session) -> str:
    standings = (standing.of_check(root, briefly=True), standing.of_review(root))
    words = [each.words for each in standings if each]
    return " · ".join(filter(None, [folder_name(root.repository), root.created_by, *words]))


@register.inclusion_tag("narrowing.html")
def narrowing_fields(request: HttpRequest) -> dict[str, Any]:
    chosen, me = narrowing.scope_of(request), actor_of(request)
    projects = _short_names({*scope.recent_projects(), chosen.project} - {""}).items()
    people = {"": "Everyone's", me: "Mine"}
    people.setdefault(chosen.person, f"Started by {chosen.person}")
    return {
        "scope": chosen,
        "people": people.items(),
        "projects": sorted(projects, key=lambda project: project[1].casefold()),
        "sources": dict.fromkeys(filter(None, [*sources.names(), chosen.source])),
    }


@register.inclusion_tag("changes/round.html")
def review_round(request: HttpRequest, session: Session, can_operate: bool) -> dict[str, Any]:
    chosen = narrowing.scope_of(request)
    return {
        "session": session,
        "can_operate": can_operate,
        "others": triage.count_up_to_limit(ready.waiting(chosen).exclude(pk=session.pk)),
        "narrowed": narrowing.in_links(chosen),
    }


@register.simple_tag
def row_for_review(request: HttpRequest, session: Session) -> ready.Ready | None:
    rows = ready.listed(narrowing.scope_of(request))
    return next((row for row in rows if row.session == session), None)
