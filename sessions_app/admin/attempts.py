"""Attempts, and the page that sets one beside what crossed the wire."""

from typing import Any
from uuid import UUID

from django.contrib import admin
from django.db.models import QuerySet
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404
from django.template.response import TemplateResponse
from django.urls import URLPattern, path, reverse
from django.utils.html import format_html

from sessions_app import captures
from sessions_app.admin import filters, frames
from sessions_app.admin.base import RecordAdmin
from sessions_app.admin.display import (
    badge_of,
    block,
    block_of,
    column,
    events_of,
    link_to,
    links,
    time_of,
)
from sessions_app.admin.rows import ERROR_FIELDS, IN_SESSIONS
from sessions_app.models import Attempt, Capture
from sessions_app.values import Exchange
from sessions_app.vocabulary import AttemptState

REQUEST_ID_PREFIX = "request:"
# In these states, the capture was stored before the response had ended.
_CUT_OFF = (AttemptState.STREAMING, AttemptState.ABORTED, AttemptState.CANCELLED)


def _seconds(value: float | None) -> str:
    return "-" if value is None else f"{value:.3f} s"


def _duration(attempt: Attempt) -> str:
    ended_at = attempt.ended_at
    return _seconds((ended_at - attempt.started_at).total_seconds() if ended_at else None)


def _capture_without_bodies(attempt: Attempt) -> Capture | None:
    return Capture.objects.filter(attempt=attempt).defer("response_head", "response_tail").first()


def _exchange(attempt: Attempt) -> str:
    capture = _capture_without_bodies(attempt)
    if capture is None:
        return "None. A capture is first stored a few seconds into an attempt, or at its end."
    return format_html(
        '<a href="{}">Show the request and the raw frames</a><br>'
        "{}, request id {}, {} bytes sent, {} received",
        reverse("admin:sessions_app_attempt_capture", args=[attempt.pk]),
        f"HTTP {capture.status}" if capture.status else "No response",
        capture.request_id or "unknown",
        f"{capture.request_bytes:,}",
        f"{capture.response_bytes:,}",
    )


@admin.register(Attempt)
class AttemptAdmin(RecordAdmin):
    list_display = [
        column("attempt", lambda row: str(row)),
        badge_of("state"),
        "error_kind",
        "model",
        column("took", _duration),
        link_to("session"),
        time_of("started_at"),
    ]
    list_select_related = ["session"]
    list_defer = ["carry", "session__system_prompt"]
    list_filter = [
        filters.one_of("state", "state", list(AttemptState)),
        filters.by_provider("provider"),
        "started_at",
        filters.by_error_kind("error_kind"),
    ]
    ordering = ["-started_at"]
    search_fields = ["model"]
    search_help_text = (
        f"The id of an attempt, a turn or a session, {REQUEST_ID_PREFIX}ID for a provider's "
        f"request id, {IN_SESSIONS}"
    )
    id_fields = ["pk", "turn", "session"]
    fieldsets = [
        (
            None,
            {
                "fields": [
                    ("id", badge_of("state"), "purpose"),
                    (link_to("turn"), link_to("session"), "model"),
                    *ERROR_FIELDS,
                    column("capture", _exchange),
                    links(
                        "parts",
                        lambda row: row.parts.only("attempt", "type", "name", "state").order_by(
                            "index"
                        ),
                        "q={row.pk}",
                    ),
                    events_of("attempt"),
                    (
                        time_of("started_at"),
                        column("first_output", lambda row: _seconds(row.first_output_seconds)),
                        column("took", _duration),
                    ),
                ]
            },
        ),
        (
            "What the provider said",
            {
                "fields": [
                    ("finish", "raw_finish", "finish_detail"),
                    ("usage", "context_tokens", "cost_usd"),
                    ("variant", "origin", "fallbacks"),
                    block_of("carry"),
                    block_of("findings"),
                ]
            },
        ),
    ]

    def search_words(self, rows: QuerySet[Any], words: str) -> QuerySet[Any]:
        if words.startswith(REQUEST_ID_PREFIX):
            return rows.filter(capture__request_id=words.removeprefix(REQUEST_ID_PREFIX).strip())
        return super().search_words(rows, words)

    def get_urls(self) -> list[URLPattern]:
        guard, name = self.admin_site.admin_view, "sessions_app_attempt_capture"
        return [
            path("<uuid:pk>/capture/", guard(self.capture_view), name=name),
            path("<uuid:pk>/capture/request", guard(self.request_view), name=f"{name}_request"),
            *super().get_urls(),
        ]

    def capture_view(self, request: HttpRequest, pk: UUID) -> HttpResponse:
        attempt, exchange = _load(pk)
        received = frames.frames_of(exchange)
        is_partial = attempt.state in _CUT_OFF
        is_error_reply = (exchange.status or 0) >= 300
        context = {
            **self.admin_site.each_context(request),
            "title": f"{attempt} of “{attempt.session}”",
            "attempt": attempt,
            "exchange": exchange,
            "timings": [
                ("First byte", _seconds(exchange.first_byte_seconds)),
                ("First output", _seconds(exchange.first_output_seconds)),
                ("In all", _duration(attempt)),
            ],
            "parts": [
                (part, block(part.text or part.input or part.raw_arguments))
                for part in attempt.parts.defer("output", "diff").order_by("index")
            ],
            "request_text": frames.request_text(exchange.request_body),
            "request_bytes": attempt.capture.request_bytes,
            "frames": received,
            # Only a valid terminal gives an attempt an ending.
            "broke": not attempt.ending and not is_error_reply and not is_partial,
            "is_partial": is_partial,
            "ends_in_frame": received and not received[-1].is_whole,
        }
        return TemplateResponse(request, "admin/sessions_app/capture.html", context)

    def request_view(self, request: HttpRequest, pk: UUID) -> HttpResponse:
        return HttpResponse(
            _load(pk)[1].request_body,
            content_type="application/octet-stream",
            headers={"Content-Disposition": f'attachment; filename="request-{pk}.json"'},
        )


def _load(pk: UUID) -> tuple[Attempt, Exchange]:
    attempt = get_object_or_404(Attempt, pk=pk)
    exchange = captures.load(attempt)
    if exchange is None:
        raise Http404("This attempt has no capture.")
    return attempt, exchange
