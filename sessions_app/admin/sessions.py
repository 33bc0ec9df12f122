import io
import zipfile
from collections.abc import Callable
from typing import Any
from uuid import UUID

from django.contrib import admin, messages
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.template.defaultfilters import pluralize

from sessions_app import actions, archive, search
from sessions_app.admin import filters
from sessions_app.admin.base import RecordAdmin
from sessions_app.admin.display import badge_of, block_of, column, link_to, links, time_of
from sessions_app.models import Session
from sessions_app.refusals import Invalid, Refused
from sessions_app.vocabulary import IDLE, Source, TurnState

MAX_AT_ONCE = 100


@admin.register(Session)
class SessionAdmin(RecordAdmin):
    list_display = [
        column("session", lambda row: str(row)),
        badge_of("status"),
        column("needs", lambda row: ", ".join(row.attention) or None),
        "model",
        link_to("parent"),
        column("cost", lambda row: None if row.cost_usd is None else f"${row.cost_usd:.4f}"),
        time_of("created_at"),
    ]
    list_select_related = ["current_turn", "parent"]
    list_defer = ["system_prompt", "parent__system_prompt", "current_turn__prompt"]
    list_filter = [
        filters.one_of("state", "state", [IDLE, *TurnState]),
        filters.by_provider("model"),
        "created_at",
        "needs_person",
        filters.one_of("source", "source", list(Source)),
        filters.by_error_kind("current_turn__error_kind"),
    ]
    ordering = ["-created_at", "-id"]
    search_fields = ["title"]
    search_help_text = "A session's id, or words from its title, prompts, replies and commands."
    id_fields = ["pk", "root", "parent"]
    actions = ["resume", "stop", "export"]
    change_form_template = "admin/sessions_app/session.html"
    fieldsets = [
        (
            None,
            {
                "fields": [
                    ("id", badge_of("status"), "attention"),
                    (link_to("parent"), link_to("root"), link_to("current_turn")),
                    links(
                        "turns",
                        lambda row: row.turns.defer("prompt").order_by("created_at"),
                        "q={row.pk}",
                    ),
                    links(
                        "subagents",
                        lambda row: row.children.order_by("created_at"),
                        "parent={row.pk}",
                    ),
                    links("events", lambda row: row.events.order_by("seq"), "q={row.pk}"),
                    ("created_by", time_of("created_at"), time_of("updated_at")),
                ]
            },
        ),
        (
            "Settings",
            {
                "fields": [
                    ("model", "variant", "budget_usd"),
                    ("approvals", "on_interrupt", "on_subagent_drop"),
                    ("source", "external_id", "watch"),
                    "workspace",
                    block_of("grants"),
                    block_of("system_prompt"),
                ]
            },
        ),
        ("Totals, subagents included", {"fields": [("cost_usd", "unpriced_attempts"), "usage"]}),
    ]

    def search_words(self, rows: QuerySet[Any], words: str) -> QuerySet[Any]:
        return search.matching(rows, words)

    @admin.action(description="Resume")
    def resume(self, request: HttpRequest, selected: QuerySet[Session]) -> None:
        _act_on_each(request, selected, actions.resume, "Resumed")

    @admin.action(description="Stop, with subagents")
    def stop(self, request: HttpRequest, selected: QuerySet[Session]) -> None:
        _act_on_each(request, selected, actions.stop, "Stopped")

    @admin.action(description="Export, with subagents")
    def export(self, request: HttpRequest, selected: QuerySet[Session]) -> HttpResponse | None:
        try:
            name, content_type, content = _export([session.pk for session in _few(selected)])
        except Refused as refusal:
            messages.error(request, str(refusal))
            return None
        disposition = {"Content-Disposition": f'attachment; filename="{name}"'}
        return HttpResponse(content, content_type=content_type, headers=disposition)


def _few(selected: QuerySet[Session]) -> list[Session]:
    sessions = list(selected[: MAX_AT_ONCE + 1])
    if len(sessions) > MAX_AT_ONCE:
        raise Invalid(f"Choose at most {MAX_AT_ONCE} sessions at a time. Nothing was done.")
    return sessions


def _act_on_each(
    request: HttpRequest, selected: QuerySet[Session], act: Callable[[UUID, str], object], done: str
) -> None:
    try:
        sessions = _few(selected)
    except Refused as refusal:
        messages.error(request, str(refusal))
        return
    count = 0
    for session in sessions:
        try:
            if act(session.pk, request.user.get_username()):
                count += 1
            else:
                messages.info(request, f"“{session}” had nothing open.")
        except Refused as refusal:
            messages.warning(request, f"“{session}”: {refusal}")
    if count:
        messages.success(request, f"{done} {count} session{pluralize(count)}.")


def _export(ids: list[UUID]) -> tuple[str, str, bytes]:
    if len(ids) == 1:
        return archive.file_name(ids[0]), "application/json", archive.export(ids[0])
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as files:
        for pk in ids:
            files.writestr(archive.file_name(pk), archive.export(pk))
    return "turnwatch-sessions.zip", "application/zip", packed.getvalue()
