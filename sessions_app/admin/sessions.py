from collections.abc import Callable
from typing import Any
from uuid import UUID

from django import forms
from django.contrib import admin, messages
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.template.defaultfilters import pluralize

from sessions_app import actions, archive, options, search
from sessions_app.admin import filters
from sessions_app.admin.base import RecordAdmin
from sessions_app.admin.display import badge_of, block_of, column, link_to, links, time_of
from sessions_app.lifecycle import sets
from sessions_app.lifecycle.queueing import resumable_turn
from sessions_app.mirrors import sources
from sessions_app.models import Session
from sessions_app.refusals import Invalid, NothingToDo, Refused
from sessions_app.vocabulary import IDLE, TurnState

# Of sessions in one export.
MAX_AT_ONCE = 100
# It keeps a double click from sending a form twice.
GUARD = forms.Script("console/guard.js", type="module")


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
        filters.one_of("source", "source", sources.names),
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
                    ("model", "variant", "workspace", "repository"),
                    ("profile", "isolation", "sandbox", "questions", "fallback_models"),
                    ("copy", "setup", "check_command", "check_retries"),
                    ("instructions", "allow", "deny", "tools", "mcp"),
                    ("review", "kept_branch", "kept_commit", "merged_into", "reviewed_by"),
                    tuple(options.POLICIES),
                    ("source", "external_id", "watch"),
                    block_of("grants"),
                    block_of("system_prompt"),
                ]
            },
        ),
        ("Totals, subagents included", {"fields": [("cost_usd", "unpriced_attempts"), "usage"]}),
    ]

    class Media:
        js = [GUARD]

    def render_change_form(
        self, request: HttpRequest, context: dict[str, Any], *args: Any, **kwargs: Any
    ) -> HttpResponse:
        session = context["original"]
        context.update(
            abilities=sources.abilities_of(session), turn_to_resume=resumable_turn(session)
        )
        return super().render_change_form(request, context, *args, **kwargs)

    def search_words(self, rows: QuerySet[Any], words: str) -> QuerySet[Any]:
        return search.matching(rows, words)

    @admin.action(description="Resume")
    def resume(self, request: HttpRequest, selected: QuerySet[Session]) -> None:
        # A session's own page names the turn that it shows.
        turn_id = forms.UUIDField(required=False).clean(request.POST.get("turn"))

        def act(ids: list[UUID], actor: str) -> sets.Results[Any]:
            return actions.resume_all(dict.fromkeys(ids, turn_id), actor)

        _act_on_all(request, selected, act, "Resumed")

    @admin.action(description="Stop, with subagents")
    def stop(self, request: HttpRequest, selected: QuerySet[Session]) -> None:
        _act_on_all(request, selected, actions.stop_all, "Stopped")

    @admin.action(description="Export, with subagents")
    def export(self, request: HttpRequest, selected: QuerySet[Session]) -> HttpResponseBase | None:
        try:
            return archive.download(request, [session.pk for session in _few(selected)])
        except Refused as refusal:
            messages.error(request, str(refusal))
            return None


def _few(selected: QuerySet[Session]) -> list[Session]:
    sessions = list(selected[: MAX_AT_ONCE + 1])
    if len(sessions) > MAX_AT_ONCE:
        raise Invalid(f"Choose at most {MAX_AT_ONCE} sessions at a time. Nothing was done.")
    return sessions


def _act_on_all(
    request: HttpRequest,
    selected: QuerySet[Session],
    act: Callable[[list[UUID], str], sets.Results[Any]],
    done: str,
) -> None:
    sessions = list(selected[: sets.MAX_SESSIONS + 1])
    try:
        results = act([session.pk for session in sessions], request.user.get_username())
    except Refused as refusal:
        messages.error(request, str(refusal))
        return
    count = 0
    for session in sessions:
        if isinstance(result := results[session.pk], Refused):
            level = messages.INFO if isinstance(result, NothingToDo) else messages.WARNING
            messages.add_message(request, level, f"“{session}”: {result}")
        else:
            count += 1
    if count:
        messages.success(request, f"{done} {count} session{pluralize(count)}.")
