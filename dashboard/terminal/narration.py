"""A session's events as lines for a terminal, on this machine or on another."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from django.conf import settings
from django.utils import timezone

from sessions_app import told
from sessions_app.models import Event, Part, Session, Turn
from sessions_app.timeline.wording import describe_call
from sessions_app.vocabulary import (
    Attention,
    EventType,
    Finish,
    Purpose,
    ToolState,
    Trigger,
    TurnState,
    WaitingFor,
)

NO_WORKER = "No worker is alive, so this waits. Start one with `turnwatch up`."
# In place of a style: the line is the model's own text, which goes to stdout.
REPLY = "reply"
_OPENINGS: dict[str, str] = {
    Purpose.COMPACTION: "Summarizing the older steps, to fit the context window.",
    Purpose.PREPARE: "Turnwatch prepares the workspace.",
    Purpose.SETUP: "Turnwatch runs setup.",
    Purpose.CHECK: "Turnwatch runs the check.",
}


@dataclass
class Line:
    text: str
    style: str = "dim"


def address_of(session_id: UUID) -> str:
    return f"{settings.PUBLIC_URL}{Session(pk=session_id).get_absolute_url()}"


def is_last(event: Event) -> bool:
    """A resume or a queued prompt takes a settled turn's place in the same transaction."""
    unmoved = Session.objects.filter(pk=event.session_id, current_turn=event.turn_id)
    return event.type == EventType.TURN_SETTLED and unmoved.exists()


def lines_of(event: Event) -> list[Line]:
    data, url = event.data, address_of(event.session_id)
    match event.type:
        case EventType.ATTEMPT_STARTED:
            return list(_attempt_lines(data))
        case EventType.ATTEMPT_SETTLED if data["error"]:
            return [Line(data["error"]["message"], "yellow")]
        case EventType.ATTEMPT_SETTLED if data["finish"] == Finish.LENGTH:
            return [Line("The reply was cut short at the token limit.", "yellow")]
        case EventType.TURN_WAITING if data["waiting_for"] == WaitingFor.RETRY:
            return [_retry_line(event)]
        case EventType.TURN_CREATED if data["trigger"] == Trigger.RESUME:
            return [Line("Resuming: the step that was cut is taken up again.", "yellow")]
        case EventType.TURN_CREATED if data["state"] == TurnState.WAITING:
            return [Line(f"Waiting for another session to complete. Release it at {url}")]
        case EventType.SESSION_ATTENTION if Attention.AFTER_UNMET in data["attention"]:
            return [Line(f"That session did not complete. Decide at {url}", "yellow")]
        case EventType.TURN_STALLED if data["stalled"]:
            return [Line("Stalled: the turn is alive, but makes no progress.", "yellow")]
        case EventType.TOOL_RUNNING | EventType.TOOL_SETTLED:
            return [_call_line(event)]
        case _:
            return []  # The terminal tells of a few events only, and a new one is not among them.


def _attempt_lines(data: dict[str, Any]) -> Iterator[Line]:
    if data["purpose"] in _OPENINGS:
        yield Line(_OPENINGS[data["purpose"]])
    if data.get("fallback_for") and data["number"] > 1:
        yield Line(f"Asking {data['model']} in place of {data['fallback_for']}.", "yellow")


def _retry_line(event: Event) -> Line:
    wake_at = Turn.objects.filter(pk=str(event.turn_id)).values_list("wake_at", flat=True).first()
    seconds = round((wake_at - timezone.now()).total_seconds()) if wake_at else 0
    return Line(f"Trying again in {seconds} s." if seconds > 0 else "Trying again.")


def _call_line(event: Event) -> Line:
    call = Part.objects.get(pk=str(event.part_id))
    subject = " ".join(describe_call(call).split())
    if event.type == EventType.TOOL_RUNNING:
        return Line(f"> {subject}", "cyan")
    if call.state == ToolState.NOT_RUN:
        return Line(f"- {subject}: not run, {told.why_not_run(call)}")
    if call.state == ToolState.INTERRUPTED:
        return Line(f"  {call.name}: started, outcome unknown", "yellow")
    what = subject if call.is_task else call.name
    outcome = f"{call.state} ({call.summary})" if call.summary else call.state
    styles = {ToolState.COMPLETED.value: "dim", ToolState.FAILED.value: "red"}
    return Line(f"  {what}: {outcome}", styles.get(call.state, "yellow"))
