"""The tags and filters of every page."""

import os
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

from django import template
from django.conf import settings
from django.template.loader import render_to_string
from django.utils.html import escape, format_html, format_html_join
from django.utils.safestring import SafeString

from dashboard.pages import changed_files, figures, markup
from dashboard.pages.cards import Card, parts_of
from sessions_app.config.loading import FILE_NAME
from sessions_app.text import clip
from sessions_app.timeline import AttemptView, TextView, ToolView, fleet, wording
from sessions_app.timeline.activity import Activity, Look
from sessions_app.timeline.marks import Bar, Mark
from sessions_app.timeline.views import ChangeView
from sessions_app.values import Usage
from sessions_app.vocabulary import AttemptState, Purpose, ToolState

register = template.Library()

NAMES_IN_A_LINE = 5

# Red means that it really failed.
TONES: dict[str, str] = {
    Look.WORKING: "blue",
    Look.COMPLETED: "green",
    Look.CHECKED: "green",
    Look.KEPT: "green",
    Look.STALE: "amber",
    Look.REPLIED: "slate",
    Look.FAILED: "red",
    Look.ABORTED: "violet",
    Look.DROPPED: "orange",
    **dict.fromkeys(
        (Look.RETRY, Look.APPROVAL, Look.STALLED, Look.UNRESPONSIVE, Look.INTERRUPTED), "amber"
    ),
}

for _filter in (
    *(figures.bounded, figures.compact, figures.cost, figures.dollars, figures.duration),
    *(markup.diff, markup.markdown, markup.without_terminal_codes, markup.as_on_a_terminal),
    *(markup.with_code, markup.revealed, markup.last_lines),
    *(wording.after_colon, wording.cause_label, wording.counted),
):
    register.filter(_filter.__name__, _filter)

# In place of `truncatechars`, which takes quadratic time on a run of combining marks.
register.filter("clip", clip)
register.filter(parts_of)
register.simple_tag(fleet.trust, name="trust")


@register.simple_tag
def settings_file() -> str:
    return os.environ.get("TURNWATCH_CONFIG") or str(settings.DATA_DIR / FILE_NAME)


@register.filter
def tone(look: str) -> str:
    return TONES.get(look, "grey")


@register.filter
def card(call: ToolView, live: bool = False) -> Card:
    return Card(call, live)


@register.filter
def first_names(files: Sequence[str | ChangeView]) -> SafeString:
    paths = (file if isinstance(file, str) else file.path for file in files[:NAMES_IN_A_LINE])
    names = format_html_join(", ", "<code>{}</code>", zip(map(changed_files.spelled, paths)))
    return format_html("{}{}", names, " and more" if len(files) > NAMES_IN_A_LINE else "")


@register.filter
def took(span: Any) -> str:
    """For anything that has started and ended."""
    if not (span.started_at and span.ended_at):
        return ""
    return _lasted(span.started_at, span.ended_at, getattr(span, "ran_longer", False))


def _lasted(start: datetime, end: datetime, ran_longer: bool) -> str:
    duration = figures.duration((end - start).total_seconds())
    return f"at least {duration}" if ran_longer else duration


@register.filter
def about(attempt: AttemptView) -> str:
    facts = [f"Step {attempt.step}, attempt {attempt.number}", attempt.model, took(attempt)]
    if attempt.usage:
        facts.append(f"{figures.compact(Usage(**attempt.usage).total)} tokens")
    if attempt.inherited:
        facts.append("inherited")
    elif attempt.cost_usd is not None:
        facts.append(figures.cost(attempt.cost_usd, unpriced=attempt.estimated_usd is not None))
    return " · ".join(filter(None, facts))


@register.filter
def why_superseded(attempt: AttemptView) -> str:
    name = "A compaction" if attempt.purpose == Purpose.COMPACTION else f"Attempt {attempt.number}"
    if attempt.state == AttemptState.FAILED or attempt.retried:
        cause = wording.cause_label(attempt.error.kind if attempt.error else "")
        fate = "was retried" if attempt.retried else "failed and was resumed"
        line = f"{name} {fate} · {cause.lower()}"
    else:
        ending = "stopped" if attempt.state == AttemptState.CANCELLED else attempt.state
        line = f"{name} was {ending} and resumed"
    calls = (part for part in attempt.parts if isinstance(part, ToolView))
    not_run = sum(call.state == ToolState.NOT_RUN for call in calls)
    return f"{line} · {wording.counted(not_run, 'call')} not run" if not_run else line


@register.simple_tag
def prose(part: TextView) -> SafeString:
    """While it is open, its inside belongs to the stream: see `dashboard.live.prose`."""
    html = format_html("<!--prose {}-->", part.id) if part.text else SafeString()
    if len(part.text) > markup.MAX_MARKDOWN_CHARACTERS:
        html = render_to_string("session/too_long.html", {"call": part})
    if not part.open:
        return format_html('<div class="prose" id="stream-{}"><div>{}</div></div>', part.id, html)
    inside = format_html('<div>{}</div><div></div><div class="tail"></div>', html)
    return format_html(
        '<div class="prose" id="stream-{}" hx-morph-skip-children>{}</div>', part.id, inside
    )


@register.simple_tag
def icon(name: str) -> SafeString:
    """The icon of a `Look`, or another from the sprite."""
    busy = SafeString(' aria-busy="true"') if name == Look.WORKING else ""
    return format_html(
        '<svg class="icon" aria-hidden="true"{}><use href="#i-{}"/></svg>', busy, name
    )


@register.simple_tag
def state(activity: Activity) -> SafeString:
    """An icon, words and a tone: never one without the others."""
    moment = activity.since or activity.until
    ticking = when(moment, "since" if activity.since else "until") if moment else ""
    html = '<span class="state" data-tone="{}">{}<span>{} {}</span></span>'
    return format_html(html, tone(activity.look), icon(activity.look), activity.words, ticking)


@register.simple_tag
def line_counts(added: int | None, removed: int | None) -> SafeString:
    """Nothing where they are unknown, as for a binary file."""
    if added is None or removed is None:
        return SafeString()
    html = '<span class="counts"><ins>+{}</ins> <del>\N{MINUS SIGN}{}</del></span>'
    return format_html(html, f"{added:,}", f"{removed:,}")


@register.simple_tag
def when(moment: datetime, style: str = "at") -> SafeString:
    """The browser rewrites it in the reader's time zone, or keeps it counting.

    The styles are `at`, `since`, `ago` and `until`. The HTML itself never depends on the clock.
    """
    moment = moment.astimezone(UTC)
    html = '<time datetime="{}" data-style="{}">{}</time>'
    return format_html(html, moment.isoformat("T", "milliseconds"), style, f"{moment:%H:%M} UTC")


@register.simple_tag
def strip(marks: list[Mark]) -> SafeString:
    html = '<i data-tone="{}" data-look="{}" title="{}"></i>'
    return format_html_join("", html, ((tone(m.look), m.look, m.label) for m in marks))


@register.simple_tag
def bars(session_id: Any, lane: list[Bar]) -> SafeString:
    """In Python, since a waterfall has hundreds and is drawn again at every change."""
    address = escape(f"/sessions/{session_id}/")
    return SafeString("".join(_bar(address, bar) for bar in lane))


def _bar(address: str, bar: Bar) -> str:
    """Only the label holds text from outside. The rest is numbers, ids and our own words."""
    mark = bar.mark
    lasted = f", {_lasted(mark.start, mark.end, mark.ran_longer)}" if mark.end else ""
    return (
        f'<a href="{address}?from={mark.position}#{mark.kind}-{mark.id}" tabindex="-1">'
        f"<title>{escape(mark.label + lasted)}</title>"
        f'<rect x="{bar.left}%" width="{bar.width}%" y="2" height="12" rx="3" '
        f'data-tone="{tone(mark.look)}" data-look="{mark.look}"/></a>'
    )
