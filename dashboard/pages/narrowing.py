"""A reader's scope: the filters in the address, and the time zone that the browser told of."""

from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, tzinfo
from typing import Any
from urllib.parse import unquote, urlencode
from zoneinfo import ZoneInfo

from django.http import HttpRequest

from sessions_app.text import storable
from sessions_app.timeline.scope import Scope

ZONE_COOKIE = "turnwatch_zone"


def scope_of(request: HttpRequest) -> Scope:
    return scope_from(request.GET, request.COOKIES)


def scope_from(query: Mapping[str, Any], cookies: Mapping[str, str]) -> Scope:
    person, project, source = (storable(query.get(n, "")) for n in ("person", "project", "source"))
    return Scope(person, project, source, _zone(unquote(cookies.get(ZONE_COOKIE, ""))))


def in_links(scope: Scope) -> str:
    """What follows a link's own query, so that the list it opens is narrowed alike."""
    return f"&{urlencode(scope.filters)}" if scope.filters else ""


def _zone(name: str) -> tzinfo:
    with suppress(KeyError, ValueError, OSError):
        return ZoneInfo(name)
    return UTC
