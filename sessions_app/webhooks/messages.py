"""Writes the messages, in the transaction of the change, so that no crash can lose one."""

import hashlib
import html
from typing import Any
from urllib.parse import urlsplit

import msgspec
from django.conf import settings
from django.utils import timezone

from sessions_app import attention, catalog
from sessions_app.attention import Action, Reason
from sessions_app.config.schema import Webhook
from sessions_app.models import Part, Session, Turn, WebhookMessage
from sessions_app.text import clip
from sessions_app.timeline import ErrorView
from sessions_app.timeline.wording import describe_call
from sessions_app.vocabulary import ToolState

NEEDED = "attention.needed"
CLEARED = "attention.cleared"
MAX_QUOTE = 300


def endpoint_of(hook: Webhook) -> str:
    return hashlib.sha256(f"{hook.url} {hook.secret_env}".encode()).hexdigest()


def on_need_changed(session: Session, turn: Turn | None, previous: str, **_: Any) -> None:
    # A file imported from another tool is history, not news.
    if not settings.TURNWATCH.webhooks or (session.is_mirror and not session.watch):
        return
    if (over := attention.REASONS.get(previous)) and over.alerts:
        _store(CLEARED, previous, session, turn, None, f"{over.sentence_once_over}.")
    if (reason := attention.of(session)) and reason.alerts and turn:
        call = _call_to_approve(session) if Action.APPROVE in reason.actions else None
        why = f" of {describe_call(call)}" if call else f". {_cause(reason, turn)}".rstrip()
        _store(NEEDED, session.own_attention, session, turn, call, f"{reason.sentence}{why}")


def _cause(reason: Reason, turn: Turn) -> str:
    quote = f" The provider said: “{clip(turn.error_quote, MAX_QUOTE)}”" if turn.error_quote else ""
    return reason.explain(turn) + quote


def _call_to_approve(session: Session) -> Part | None:
    waiting = Part.objects.filter(session=session, ended_at=None)
    return waiting.filter(state=ToolState.AWAITING_APPROVAL).first()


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
