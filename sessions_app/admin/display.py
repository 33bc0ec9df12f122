"""Columns and fields. Every value passes through `format_html`, so stored text stays text."""

import json
from collections.abc import Callable, Iterable
from datetime import UTC, datetime
from typing import Any

from django.contrib import admin
from django.db.models import Model, QuerySet
from django.urls import reverse
from django.utils.html import format_html, format_html_join

from sessions_app.models import Turn
from sessions_app.text import clip, clip_middle, storable

# A callable. Django takes those wherever it takes a field's name, but its stubs do not say so.
Column = Any

MAX_BLOCK_CHARACTERS = 200_000
MAX_LINKS = 30


def address(model: type[Model], pk: object) -> str:
    return reverse(f"admin:sessions_app_{model._meta.model_name}_change", args=[pk])


def link(row: Model | None) -> str:
    if row is None:
        return "-"
    return format_html('<a href="{}">{}</a>', address(type(row), row.pk), clip(str(row), 70))


def badge(state: str) -> str:
    return format_html('<span class="state" data-word="{0}">{0}</span>', state) if state else ""


def block(value: object) -> str | None:
    if value in (None, "", {}, []):
        return None
    text = value if isinstance(value, str) else json.dumps(value, indent=2, ensure_ascii=False)
    shown = storable(clip_middle(text, MAX_BLOCK_CHARACTERS))
    return format_html('<pre class="stored" tabindex="0">\n{}</pre>', shown)


def column(name: str, show: Callable[[Any], object]) -> Column:
    """For `list_display` and `fields`, which take its label and CSS class from its name."""
    show.__name__ = name
    return admin.display(description=name.replace("_", " "))(show)


def link_to(field: str) -> Column:
    return column(field, lambda row: link(getattr(row, field, None)))


def block_of(field: str) -> Column:
    return column(field, lambda row: block(getattr(row, field)) or "-")


def badge_of(field: str) -> Column:
    return column(field, lambda row: badge(getattr(row, field)))


def time_of(field: str) -> Column:
    return column(field, lambda row: moment(getattr(row, field)))


def moment(time: datetime | None) -> str:
    if time is None:
        return "-"
    return f"{time.astimezone(UTC):%Y-%m-%d %H:%M:%S}.{time.microsecond // 1000:03} UTC"


def links(name: str, rows: Callable[[Any], QuerySet[Any]], whole_list: str) -> Column:
    """The first of a row's children. `whole_list` is the query that finds them all."""

    def show(row: Any) -> str:
        children = rows(row)
        first = list(children[: MAX_LINKS + 1])
        if not first:
            return "-"
        listing = reverse(f"admin:sessions_app_{children.model._meta.model_name}_changelist")
        return format_html(
            '<ul class="rows">{}</ul><a href="{}?{}">{}</a>',
            _items(first[:MAX_LINKS]),
            listing,
            whole_list.format(row=row),
            f"There are more: list all {name}" if first[MAX_LINKS:] else f"List these {name}",
        )

    return column(name, show)


def events_of(field: str) -> Column:
    """They are found through the session, which is the only link of theirs with an index."""
    return links(
        "events",
        lambda row: row.session.events.filter(**{field: row}).order_by("seq"),
        f"q={{row.session_id}}&{field}={{row.pk}}",
    )


def _unsaid_state(row: Model) -> str:
    return "" if isinstance(row, Turn) else getattr(row, "state", "")


def _items(rows: Iterable[Model]) -> str:
    items = ((link(row), badge(_unsaid_state(row))) for row in rows)
    return format_html_join("", "<li>{} {}</li>", items)
