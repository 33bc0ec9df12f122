"""Turns, parts, events, and the webhook messages that they led to."""

import json
import re
from typing import Any

from django.contrib import admin
from django.db.models import QuerySet, TextField, Value
from django.db.models.functions import Coalesce, Left, NullIf
from django.http import HttpRequest

from sessions_app.admin import filters
from sessions_app.admin.base import MAX_SESSIONS_SEARCHED, RecordAdmin
from sessions_app.admin.display import (
    badge_of,
    block_of,
    column,
    events_of,
    link_to,
    links,
    time_of,
)
from sessions_app.models import Event, Part, Turn, WebhookMessage
from sessions_app.text import clip
from sessions_app.vocabulary import PartType, ToolState, Trigger, TurnState

EXCERPT = 90
SUBJECTS = ["session", "turn", "attempt", "part", "tool", "subagent", "note"]
IN_SESSIONS = f"or words, for the rows of the newest {MAX_SESSIONS_SEARCHED} sessions with them."
ERROR_FIELDS: list[Any] = [("error_kind", "error_message"), "error_quote", block_of("error_cause")]

_excerpt = column("excerpt", lambda row: clip(row.excerpt, EXCERPT))


@admin.register(Turn)
class TurnAdmin(RecordAdmin):
    list_display = [
        column("turn", lambda row: row.trigger),
        badge_of("state"),
        "error_kind",
        _excerpt,
        link_to("session"),
        time_of("created_at"),
    ]
    list_select_related = ["session"]
    list_defer = ["prompt", "session__system_prompt"]
    list_filter = [
        filters.one_of("state", "state", list(TurnState)),
        filters.by_provider("model"),
        "created_at",
        filters.one_of("trigger", "trigger", list(Trigger)),
        filters.by_error_kind("error_kind"),
    ]
    ordering = ["-created_at"]
    search_fields = ["prompt"]
    search_help_text = f"The id of a turn or a session, {IN_SESSIONS}"
    fieldsets = [
        (
            None,
            {
                "fields": [
                    ("id", badge_of("state"), "waiting_for"),
                    (link_to("session"), "trigger", "model"),
                    *ERROR_FIELDS,
                    block_of("prompt"),
                    links("attempts", lambda row: row.attempts.order_by("position"), "q={row.pk}"),
                    events_of("turn"),
                    (link_to("resumes"), link_to("resumed_by"), link_to("call")),
                    ("created_by", "stopped_by", "auto_resumes"),
                ]
            },
        ),
        (
            "Times and lease",
            {
                "fields": [
                    tuple(map(time_of, ("created_at", "started_at", "ended_at"))),
                    tuple(map(time_of, ("progress_at", "wake_at", "dismissed_at"))),
                    (
                        column("worker", lambda row: row.worker or "-"),
                        "fence",
                        time_of("lease_expires_at"),
                    ),
                ]
            },
        ),
    ]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Turn]:
        return Turn.objects.annotate(excerpt=Left("prompt", EXCERPT + 1))


@admin.register(Part)
class PartAdmin(RecordAdmin):
    list_display = [
        column("part", lambda row: str(row)),
        badge_of("state"),
        "reason",
        _excerpt,
        link_to("attempt"),
        link_to("session"),
        time_of("created_at"),
    ]
    list_select_related = ["session", "attempt"]
    list_defer = [
        *("text", "replay", "arguments", "raw_arguments", "output", "diff"),
        *("session__system_prompt", "attempt__carry"),
    ]
    list_filter = [
        filters.one_of("type", "type", list(PartType)),
        filters.one_of("state", "state", list(ToolState)),
        filters.by_provider("attempt__provider"),
        "created_at",
        filters.by_error_kind("attempt__error_kind"),
    ]
    ordering = ["-created_at"]
    search_fields = ["text"]
    search_help_text = f"The id of a part, an attempt or a session, {IN_SESSIONS}"
    id_fields = ["pk", "attempt", "session"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Part]:
        text, arguments = (Left(field, EXCERPT + 1) for field in ("text", "arguments"))
        excerpt = Coalesce(NullIf(text, Value("")), arguments, output_field=TextField())
        return Part.objects.annotate(excerpt=excerpt)

    def get_fields(self, request: HttpRequest, obj: Part | None = None) -> list[Any]:
        call = [
            (badge_of("state"), "reason", "summary"),
            ("name", "call_id", link_to("child")),
            ("answered_by", "exit_code", "argument_bytes"),
            *map(block_of, ("arguments", "raw_arguments", "explanation", "output", "diff")),
        ]
        return [
            ("id", "type", "index"),
            (link_to("attempt"), link_to("session")),
            *(call if obj and obj.type == PartType.TOOL else [block_of("text")]),
            block_of("replay"),
            events_of("part"),
            tuple(map(time_of, ("created_at", "started_at", "ended_at"))),
        ]


@admin.register(Event)
class EventAdmin(RecordAdmin):
    list_display = [
        column("event", lambda row: str(row)),
        column("data", lambda row: clip(json.dumps(row.data, ensure_ascii=False), EXCERPT)),
        "actor",
        link_to("session"),
        time_of("created_at"),
    ]
    list_select_related = ["session"]
    list_defer = ["session__system_prompt"]
    list_filter = [
        filters.one_of("subject", "type__startswith", SUBJECTS),
        filters.one_of("state", "data__state", sorted({*TurnState, *ToolState})),
        filters.by_provider("attempt__provider"),
        "created_at",
        ("actor", admin.EmptyFieldListFilter),
        filters.EventsByErrorKind,
    ]
    ordering = ["-created_at"]
    search_fields = ["type"]
    search_help_text = f"A type such as turn.settled, a session's id, {IN_SESSIONS}"
    id_fields = ["session"]
    fields = [
        ("seq", "type", "actor"),
        (link_to("session"), time_of("created_at")),
        (link_to("turn"), link_to("attempt"), link_to("part")),
        block_of("data"),
    ]

    def search_words(self, rows: QuerySet[Any], words: str) -> QuerySet[Any]:
        is_type = re.fullmatch(rf"({'|'.join(SUBJECTS)})\.\w+", words)
        return rows.filter(type=words) if is_type else super().search_words(rows, words)


@admin.register(WebhookMessage)
class WebhookMessageAdmin(RecordAdmin):
    list_display = [
        "type",
        "host",
        badge_of("state"),
        "tries",
        "last_result",
        time_of("created_at"),
    ]
    list_filter = ["state"]
    ordering = ["-id"]
    fields = [
        ("message_id", "type", "host"),
        (badge_of("state"), "tries", "last_result"),
        (time_of("created_at"), time_of("next_try_at")),
        block_of("body"),
    ]
