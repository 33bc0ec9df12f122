"""Filters whose choices are known without reading every row."""

from collections.abc import Callable, Iterable
from typing import Any
from uuid import UUID

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest

from sessions_app.models import Attempt, Turn
from sessions_app.vocabulary import ErrorKind

MAX_PROVIDERS = 50
FEW_ROWS = 400


def one_of(
    title: str, lookup: str, words: list[str] | Callable[[], Iterable[str]]
) -> type[admin.SimpleListFilter]:
    class WordFilter(admin.SimpleListFilter):
        parameter_name = title.replace(" ", "_")

        def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
            return [(word, word) for word in (words() if callable(words) else words)]

        def queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> QuerySet[Any]:
            return queryset.filter(**{lookup: self.value()}) if self.value() else queryset

    WordFilter.title = title
    return WordFilter


def by_error_kind(lookup: str) -> type[admin.SimpleListFilter]:
    return one_of("error kind", lookup, list(ErrorKind))


class EventsByErrorKind(admin.SimpleListFilter):
    """No index covers an event's data, so a rare kind is looked for only where it occurred."""

    title, parameter_name = "error kind", "error_kind"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        return [(kind, kind) for kind in ErrorKind]

    def queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> QuerySet[Any]:
        if not (kind := self.value()):
            return queryset
        sessions: list[UUID] = []
        for failed in (Turn.objects.all(), Attempt.objects.all()):
            sessions += failed.filter(error_kind=kind).values_list("session", flat=True)[:FEW_ROWS]
        events = queryset.filter(data__error__kind=kind)
        return events.filter(session__in=sessions) if len(sessions) < FEW_ROWS else events


def by_provider(model_field: str) -> type[admin.SimpleListFilter]:
    """`model_field` leads to a "provider/name", or else to an attempt's own `provider`."""

    class ProviderFilter(admin.SimpleListFilter):
        title = parameter_name = "provider"

        def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
            return [(name, name) for name in _providers()]

        def has_output(self) -> bool:
            return True  # Or Django would ignore the parameter until some attempt exists.

        def queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> QuerySet[Any]:
            if not self.value():
                return queryset
            if model_field.endswith("provider"):
                return queryset.filter(**{model_field: self.value()})
            return queryset.filter(**{f"{model_field}__startswith": f"{self.value()}/"})

    return ProviderFilter


def _providers() -> list[str]:
    """One step through the index for each name, where DISTINCT would read all of it."""
    names = Attempt.objects.requests().order_by("provider").values_list("provider", flat=True)
    found = [""]
    while len(found) <= MAX_PROVIDERS and (name := names.filter(provider__gt=found[-1]).first()):
        found.append(name)
    return found[1:]
