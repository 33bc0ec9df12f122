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
from sessions_app.review.overlaps import Overlap
from sessions_app.text import clip
from sessions_app.timeline import ErrorView, ready
from sessions_app.timeline.session_end import SessionEnd
from sessions_app.timeline.wording import describe_call, whose
from sessions_app.vocabulary import ToolState

NEEDED = "attention.needed"
CLEARED = "attention.cleared"
FINISHED = "session.finished"
MAX_QUOTE = 300
MAX_ANSWER = 4000
_WAITING = (ToolState.AWAITING_APPROVAL, ToolState.AWAITING_ANSWER)


def endpoint_of(hook: Webhook) -> str:
    return hashlib.sha256(f"{hook.url} {hook.secret_env}".encode()).hexdigest()


def on_need_changed(session: Session, turn: Turn | None, previous: str, **_: Any) -> None:
    if not (hooks := _hooks_for("attention", session)):
        return
    if (over := attention.REASONS.get(previous)) and over.alerts:
        data = _need(previous, session, turn, None)
        _store(hooks, CLEARED, session, f"{over.sentence_once_over}.", data)
    if (reason := attention.of(session)) and reason.alerts and turn:
        why, call = _why(reason, session, turn)
        data = _need(session.own_attention, session, turn, call)
        _store(hooks, NEEDED, session, f"{reason.sentence}{why}", data)


def on_finished(session: Session, turn: Turn, **_: Any) -> None:
    if not (hooks := _hooks_for("finished", session)):
        return
    end = SessionEnd.of(session, turn)
    end.answer = end.answer and clip(end.answer, MAX_ANSWER)
    how = f"did not complete. {end.error.message}" if end.error else "completed."
    said = [f"It said: “{clip(end.answer, MAX_QUOTE)}”"] if end.answer else []
    rivals = ready.rivals_on_finishing(session)
    shared = [{"session_id": r.session_id, "title": r.title, "files": len(r.paths)} for r in rivals]
    data = {**vars(end), "turn_id": turn.pk, "shares_files_with": shared}
    owner = whose(session.repository, session.created_by)
    words = [f"({owner})"] if owner else []
    _store(
        hooks,
        FINISHED,
        session,
        " ".join([*words, how, *end.remarks, *_clashes(rivals), *said]),
        data,
    )


def _clashes(rivals: list[Overlap]) -> list[str]:
    if not rivals:
        return []
    more = f" and {len(rivals) - 1} more" if rivals[1:] else ""
    how = "conflicts" if rivals[0].conflicts else "shares files, and may conflict,"
    return [f"It {how} with “{rivals[0].title}”{more}."]


def _hooks_for(event: str, session: Session) -> list[Webhook]:
    # A file imported from another tool is history, not news.
    if session.is_mirror and not session.watch:
        return []
    return [hook for hook in settings.TURNWATCH.webhooks if event in hook.events]


def _why(reason: Reason, session: Session, turn: Turn) -> tuple[str, Part | None]:
    """The rest of the reason's sentence, and the call that waits for a person, if one does."""
    waiting = Part.objects.filter(session=session, ended_at=None, state__in=_WAITING)
    if Action.APPROVE in reason.actions and (call := waiting.first()):
        return f" of {describe_call(call)}", call
    if Action.ANSWER in reason.actions and (call := waiting.first()):
        return f": “{clip(call.subject, MAX_QUOTE)}”", call
    quote = f" The provider said: “{clip(turn.error_quote, MAX_QUOTE)}”" if turn.error_quote else ""
    return f". {reason.explain(turn)}{quote}".rstrip(), None


def _need(need: str, session: Session, turn: Turn | None, call: Part | None) -> dict[str, Any]:
    return {
        "need": need,
        "session_id": session.pk,
        "parent_id": session.parent_id,
        "root_id": session.root_id,
        "title": session.title,
        "status": session.state,
        "turn_id": turn and turn.pk,
        "part_id": call and call.pk,
        "error": turn and ErrorView.of(turn),
    }


def _store(
    hooks: list[Webhook], type: str, session: Session, sentence: str, data: dict[str, Any]
) -> None:
    url = settings.PUBLIC_URL + session.get_absolute_url()
    name = f"“{session}” in “{session.root}”" if session.parent_id else f"“{session}”"
    if session.model == catalog.DEMO_MODEL:
        name = f"(Simulated) {name}"
    text = {"text": f"{_for_chat(f'{name} {sentence}')}\n{url}"}
    whole = {"type": type, "timestamp": timezone.now(), **text, "data": {**data, "url": url}}
    WebhookMessage.objects.bulk_create(
        WebhookMessage(
            endpoint=endpoint,
            host=_host(hook),
            type=type,
            body=msgspec.json.encode(text if hook.text_only else whole).decode(),
        )
        for endpoint, hook in {endpoint_of(hook): hook for hook in hooks}.items()
    )


def _host(hook: Webhook) -> str:
    return urlsplit(hook.url).netloc.rpartition("@")[2][:300]


def _for_chat(text: str) -> str:
    """Chat tools read <…> and […](…) as links, and @… as a call to a whole channel."""
    escaped = html.escape(" ".join(text.split()), quote=False)
    return escaped.replace("@", "@\N{ZERO WIDTH SPACE}").replace("](", "]\N{ZERO WIDTH SPACE}(")
