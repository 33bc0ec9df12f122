"""Writes the messages, in the transaction of the change, so that no crash can lose one."""

import hashlib
import html
from typing import Any
from urllib.parse import urlsplit

import msgspec
from django.conf import settings
from django.utils import timezone

from sessions_app import catalog, told
from sessions_app.config.schema import Webhook
from sessions_app.models import Part, Session, Turn, WebhookMessage
from sessions_app.timeline import ErrorView
from sessions_app.timeline.wording import describe_call
from sessions_app.vocabulary import Attention, ToolState

NEEDED = "attention.needed"
CLEARED = "attention.cleared"

_IS: dict[str, str] = {
    Attention.APPROVAL: "is waiting for approval",
    Attention.INTERRUPTED: "was interrupted",
    Attention.ABORTED: "was aborted",
    Attention.FAILED: "failed",
    Attention.DROPPED_SUBAGENT: "is a dropped subagent",
    Attention.STALLED: "has stalled",
}
_IS_NO_LONGER: dict[str, str] = {
    Attention.APPROVAL: "no longer waits for approval",
    Attention.STALLED: "is no longer stalled",
}


def endpoint_of(hook: Webhook) -> str:
    return hashlib.sha256(f"{hook.url} {hook.secret_env}".encode()).hexdigest()


def on_need_changed(session: Session, turn: Turn | None, previous: str, **_: Any) -> None:
    # A file imported from another tool is history, not news.
    if not settings.TURNWATCH.webhooks or (session.is_mirror and not session.watch):
        return
    if previous:
        sentence = _IS_NO_LONGER.get(previous, "no longer needs a person")
        _store(CLEARED, previous, session, turn, None, f"{sentence}.")
    if (need := session.own_attention) and turn:
        waiting = Part.objects.filter(session=session, ended_at=None)
        call = waiting.filter(state=ToolState.AWAITING_APPROVAL).first()
        _store(NEEDED, need, session, turn, call, f"{_IS[need]}{_why(need, turn, call)}")


def _why(need: str, turn: Turn, call: Part | None) -> str:
    if call:
        return f" of {describe_call(call)}"
    cause = told.drop_cause(turn) if need == Attention.DROPPED_SUBAGENT else turn.error_message
    return f". {cause}".rstrip()


def _store(
    type: str, need: str, session: Session, turn: Turn | None, call: Part | None, sentence: str
) -> None:
    url = settings.PUBLIC_URL + session.get_absolute_url()
    name = f"“{session}” in “{session.root}”" if session.parent_id else f"“{session}”"
    if session.model == catalog.DEMO_MODEL:
        name = f"(Simulated) {name}"
    message = {
        "type": type,
        "timestamp": timezone.now(),
        "text": f"{_for_chat(f'{name} {sentence}')}\n{url}",
        "data": {
            "need": need,
            "session_id": session.pk,
            "parent_id": session.parent_id,
            "root_id": session.root_id,
            "title": session.title,
            "status": session.state,
            "turn_id": turn and turn.pk,
            "part_id": call and call.pk,
            "error": turn and ErrorView.of(turn),
            "url": url,
        },
    }
    body = msgspec.json.encode(message).decode()
    hooks = {endpoint_of(hook): hook for hook in settings.TURNWATCH.webhooks}
    WebhookMessage.objects.bulk_create(
        WebhookMessage(endpoint=endpoint, host=_host(hook), type=type, body=body)
        for endpoint, hook in hooks.items()
    )


def _host(hook: Webhook) -> str:
    return urlsplit(hook.url).netloc.rpartition("@")[2][:300]


def _for_chat(text: str) -> str:
    """Chat tools read <…> and […](…) as links, and @… as a call to a whole channel."""
    escaped = html.escape(" ".join(text.split()), quote=False)
    return escaped.replace("@", "@\N{ZERO WIDTH SPACE}").replace("](", "]\N{ZERO WIDTH SPACE}(")
