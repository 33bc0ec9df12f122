"""Prepares a turn's next request from the record: a step, or a compaction ahead of it."""

import time
from dataclasses import dataclass, replace

from django.conf import settings
from django.db.models import Q

from sessions_app import catalog
from sessions_app.lifecycle import Asking
from sessions_app.models import Attempt, Part, Session, Turn
from sessions_app.vocabulary import AttemptState, Ending, ErrorKind, PartType, Purpose, ToolState
from workers import compaction, history, tools
from workers.gate import Situation
from workers.providers.request import Request, Target

MAX_SOCKET_FAILURES = 3
MAX_SUMMARY_OVERFLOWS = 2


@dataclass(frozen=True)
class Plan:
    request: Request
    asking: Asking
    situation: Situation
    failing_since: float | None

    def situation_now(self) -> Situation:
        seconds = time.time() - self.failing_since if self.failing_since else 0
        return replace(self.situation, seconds_failing=seconds)


def plan(session: Session, turn: Turn) -> Plan:
    target = _target(turn)
    past = history.load(session, turn.model)
    tries = list(turn.attempts.filter(step=turn.step).order_by("position"))
    failed = [attempt for attempt in tries if attempt.state == AttemptState.FAILED]
    may_compact = bool(past.replies) and len(failed) == len(tries)
    request = Request(
        target=target,
        system=session.system_prompt,
        messages=past.messages(),
        tools=tools.SPECS,
        conversation=str(session.pk),
        allow_websocket=session.socket_failures < MAX_SOCKET_FAILURES,
        idle_timeout_seconds=settings.TURNWATCH.runner.idle_timeout_seconds,
    )
    asking = Asking(target.origin, note_ids=[note.pk for note in past.waiting_notes])
    situation = Situation(
        failures=sum(attempt.error_kind != ErrorKind.CONTEXT_OVERFLOW for attempt in failed),
        empty_replies=sum(attempt.error_kind == ErrorKind.EMPTY for attempt in failed),
        turn_has_substance=turn.step > 1 and _has_substance(turn),
        can_compact=may_compact,
    )
    failing_since = failed[0].ended_at.timestamp() if failed and failed[0].ended_at else None
    step = Plan(request, asking, situation, failing_since)
    window = _window_to_fit(session, turn, past, failed) if may_compact else None
    return _compaction(session, step, past, window, failed) if window else step


def _target(turn: Turn) -> Target:
    provider = catalog.require_provider(turn.model, turn.variant)
    if turn.model == catalog.DEMO_MODEL:
        from workers.demo import stage  # It brings in the lab, which only the demo needs.

        provider = stage.provider_for(turn)
    name, _, model = turn.model.partition("/")
    return Target(name, provider, model, turn.variant)


def _window_to_fit(
    session: Session, turn: Turn, past: history.History, failed: list[Attempt]
) -> int | None:
    """None while the context has room."""
    size = compaction.context_tokens(past, session.system_prompt)
    window = catalog.context_window(turn.model)
    last = past.replies[-1]
    filled = last.ending == Ending.CONTEXT_FULL and last.position > past.compacted_at
    if filled or any(attempt.error_kind == ErrorKind.CONTEXT_OVERFLOW for attempt in failed):
        # The provider has spoken: its window is below this size, whatever we believed.
        return max(1, min(size, window or size))
    return window if window and size > window * compaction.COMPACT_AT else None


def _compaction(
    session: Session, step: Plan, past: history.History, window: int, failed: list[Attempt]
) -> Plan:
    # Each summary request that overflowed halves the next, across resumes too, so none can wedge.
    overflows = session.attempts.filter(
        purpose=Purpose.COMPACTION,
        error_kind=ErrorKind.CONTEXT_OVERFLOW,
        position__gt=past.compacted_at,
    )
    window = max(1, window >> overflows.count())
    before = compaction.cut_point(past, window)
    request = Request(
        target=step.request.target,
        system=compaction.SYSTEM_PROMPT,
        messages=[compaction.summary_request(past, before, window)],
        conversation=step.request.conversation,
        allow_websocket=step.request.allow_websocket,
        idle_timeout_seconds=step.request.idle_timeout_seconds,
    )
    may_shrink = (
        overflows.filter(pk__in=[attempt.pk for attempt in failed]).count() < MAX_SUMMARY_OVERFLOWS
    )
    return replace(
        step,
        request=request,
        asking=Asking(step.asking.origin, Purpose.COMPACTION, before),
        situation=replace(step.situation, is_compaction=True, can_compact=may_shrink),
    )


def _has_substance(turn: Turn) -> bool:
    steps = Q(
        attempt__turn=turn, attempt__state=AttemptState.COMPLETED, attempt__purpose=Purpose.REPLY
    )
    parts = Part.objects.filter(steps)
    if parts.filter(state=ToolState.COMPLETED).exists():
        return True
    return any(
        text.strip() for text in parts.filter(type=PartType.TEXT).values_list("text", flat=True)
    )
