"""Requests for approval, on their way from Claude Code's hook to a person and back.

The web process that holds the hook's request, the watcher and the person who answers may each be
in a different process, so they meet in one row.
"""

from collections import defaultdict
from collections.abc import Collection
from typing import Annotated, Any
from uuid import UUID

from django.conf import settings
from django.db.models import QuerySet
from django.db.models.functions import Now
from msgspec import Meta, Struct

from sessions_app.mirrors import servers
from sessions_app.mirrors.claude_code.rows import child_id
from sessions_app.mirrors.sources import Decision, Gone
from sessions_app.mirrors.transcripts.story import Asked
from sessions_app.models import Part, Session
from sessions_app.models.mirror import ApprovalRequest
from sessions_app.models.process import lease_length
from sessions_app.refusals import Conflict
from sessions_app.text import storable_json
from sessions_app.vocabulary import Source, ToolState

EVENT = "PermissionRequest"
# Their prompts take an answer or a choice, which neither Approve nor Deny can give.
_CONVERSING_TOOLS = ("AskUserQuestion", "ExitPlanMode")

Id = Annotated[str, Meta(pattern=r"\A[\w.-]{0,90}\Z")]


class Question(Struct):
    """What the hook posts, as far as it matters here."""

    hook_event_name: str
    session_id: Id
    tool_name: Annotated[str, Meta(pattern=r"\A[^\x00]{1,200}\Z")]
    tool_input: dict[str, Any]
    agent_id: Id = ""
    permission_suggestions: list[dict[str, Any]] = []


def pose(question: Question) -> UUID | None:
    """None where nobody here could answer it."""
    if question.hook_event_name != EVENT or question.tool_name in _CONVERSING_TOOLS:
        return None
    ours = {watch.name for watch in settings.TURNWATCH.watch if watch.kind == Source.CLAUDE_CODE}
    if not any(each.is_live and each.name in ours for each in servers.statuses()):
        return None
    ApprovalRequest.objects.filter(held_until__lt=Now() - lease_length()).delete()
    session, agent = question.session_id, question.agent_id
    return ApprovalRequest.objects.create(
        external_id=child_id(session, agent) if agent else session,
        name=question.tool_name,
        input=storable_json(question.tool_input),
        standing=storable_json(question.permission_suggestions),
        held_until=Now() + lease_length(),
    ).pk


def renew(request: UUID) -> None:
    ApprovalRequest.objects.filter(pk=request).update(held_until=Now() + lease_length())


def is_shown(request: UUID) -> bool:
    waiting = Part.objects.filter(state=ToolState.AWAITING_APPROVAL, ended_at=None)
    session = ApprovalRequest.objects.filter(pk=request).values("external_id")
    # The exclusion lets SQLite use the index of external ids.
    sessions = Session.objects.filter(source=Source.CLAUDE_CODE).exclude(external_id="")
    asking = sessions.filter(external_id__in=session)
    return waiting.filter(session__in=asking, replay__permission=str(request)).exists()


def is_answered(request: UUID) -> bool:
    return not ApprovalRequest.objects.filter(pk=request, decision="").exists()


def close(request: UUID) -> dict[str, Any]:
    """Ends the wait, and gives the hook's answer. An empty one leaves it to Claude Code."""
    mine = ApprovalRequest.objects.filter(pk=request)
    # First, so that nobody can answer between the reading and the deleting.
    mine.filter(decision="").delete()
    answered = mine.first()
    mine.delete()
    if answered is None:
        return {}
    return {"hookSpecificOutput": {"hookEventName": EVENT, "decision": _verdict(answered)}}


def _verdict(answered: ApprovalRequest) -> dict[str, Any]:
    if answered.decision == "reject":
        return {"behavior": "deny", "message": answered.reason}
    if answered.decision == "once":
        return {"behavior": "allow"}
    # Any other destination would have Claude Code write to its settings files.
    standing = [each | {"destination": "session"} for each in answered.standing]
    return {"behavior": "allow", "updatedPermissions": standing}


def asked_in(external_ids: Collection[str]) -> dict[str, tuple[Asked, ...]]:
    found: dict[str, tuple[Asked, ...]] = defaultdict(tuple)
    for each in _waiting().filter(external_id__in=external_ids).order_by("pk"):
        made_at = each.pk.int >> 80  # An id begins with its time.
        found[each.external_id] += (Asked(str(each.pk), each.name, each.input, made_at),)
    return found


def answer(request: str, decision: Decision, reason: str) -> None:
    waiting = _waiting().filter(pk=request)
    if decision == "always" and waiting.values_list("standing", flat=True).first() == []:
        raise Conflict("Claude Code offers no standing approval for this call. Approve it once.")
    if not waiting.update(decision=decision, reason=reason):
        raise Gone


def _waiting() -> QuerySet[ApprovalRequest]:
    return ApprovalRequest.objects.filter(decision="", held_until__gt=Now())
