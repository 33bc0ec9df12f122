"""What keeps the record's admin read-only, and as quick on a large record as on a small one."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any
from uuid import UUID

from django.contrib import admin
from django.contrib.admin.utils import flatten_fieldsets
from django.contrib.admin.views.main import PAGE_VAR, ChangeList
from django.core.exceptions import BadRequest, ValidationError
from django.core.paginator import Paginator
from django.db import DataError
from django.db.models import Q, QuerySet
from django.http import HttpRequest, HttpResponse
from django.utils.text import capfirst

from sessions_app import search
from sessions_app.models import Session

if TYPE_CHECKING:
    ModelAdmin = admin.ModelAdmin[Any]
else:
    ModelAdmin = admin.ModelAdmin

PAGES_AHEAD = 3
MAX_PAGE_DIGITS = 6
MAX_SESSIONS_SEARCHED = 200


class NearbyPages(Paginator):  # type: ignore[type-arg]
    """Counts only a few pages past the one shown, since a full count reads every row."""

    def __init__(self, rows: QuerySet[Any], per_page: int, page: int) -> None:
        super().__init__(rows, per_page)
        self.rows = rows
        self.horizon = (page + PAGES_AHEAD) * per_page

    @cached_property
    def count(self) -> int:
        return self.rows.order_by().values("pk")[: self.horizon].count()

    @property
    def has_more(self) -> bool:
        return self.count == self.horizon


class LightChangeList(ChangeList):
    def get_results(self, request: HttpRequest) -> None:
        assert isinstance(self.model_admin, RecordAdmin)
        self.queryset = self.queryset.defer(*self.model_admin.list_defer)
        super().get_results(request)


class RecordAdmin(ModelAdmin):
    # Long texts, which a list has no use for.
    list_defer: Sequence[str] = ()
    # Where a search for an id looks.
    id_fields: Sequence[str] = ("pk", "session")

    list_per_page = 50
    list_max_show_all = 0
    show_full_result_count = False
    show_facets = admin.ShowFacets.NEVER
    sortable_by = ()
    change_form_template = "admin/sessions_app/record.html"

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def get_fields(self, request: HttpRequest, obj: Any = None) -> Any:
        return self.fields or [field.name for field in self.opts.concrete_fields]

    def get_readonly_fields(self, request: HttpRequest, obj: Any = None) -> list[Any]:
        return flatten_fieldsets(self.get_fieldsets(request, obj))

    def get_changelist(self, request: HttpRequest, **kwargs: Any) -> type[ChangeList]:
        return LightChangeList

    def get_paginator(
        self, request: HttpRequest, queryset: Any, per_page: int, *args: Any, **kwargs: Any
    ) -> NearbyPages:
        page = request.GET.get(PAGE_VAR, "")[:MAX_PAGE_DIGITS]
        return NearbyPages(queryset, per_page, int(page) if page.isdecimal() else 1)

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        if any("\0" in value for _, values in request.GET.lists() for value in values):
            raise BadRequest("A filter cannot hold a NUL character.")
        title = {"title": capfirst(self.opts.verbose_name_plural)}
        try:
            return super().changelist_view(request, title | (extra_context or {}))
        except (DataError, OverflowError, ValidationError) as error:
            raise BadRequest("A date or an id in the request is not valid.") from error

    def lookup_allowed(self, lookup: str, value: str, request: HttpRequest) -> bool:
        """No link makes a pattern, and a bad one is an error of the database's."""
        return not lookup.endswith("regex") and super().lookup_allowed(lookup, value, request)

    def get_search_results(
        self, request: HttpRequest, queryset: QuerySet[Any], search_term: str
    ) -> tuple[QuerySet[Any], bool]:
        if not (self.search_fields and (term := search_term.strip())):
            return queryset, False
        try:
            wanted = UUID(term)
        except ValueError:
            return self.search_words(queryset, term), False
        anywhere = Q(*((field, wanted) for field in self.id_fields), _connector=Q.OR)
        return queryset.filter(anywhere), False

    def search_words(self, rows: QuerySet[Any], words: str) -> QuerySet[Any]:
        sessions = Session.objects.order_by("-created_at", "-id")
        sessions = search.matching(sessions, words, MAX_SESSIONS_SEARCHED)
        newest = sessions.values_list("pk", flat=True)[:MAX_SESSIONS_SEARCHED]
        return rows.filter(session__in=list(newest))

    def render_change_form(
        self, request: HttpRequest, context: dict[str, Any], *args: Any, **kwargs: Any
    ) -> HttpResponse:
        context.update(title=capfirst(str(context["original"])), subtitle=None)
        return super().render_change_form(request, context, *args, **kwargs)
