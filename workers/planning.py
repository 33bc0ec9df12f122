"""Prepares a turn's next request from the record: a step, or a compaction ahead of it."""

import time
from dataclasses import dataclass, replace
from itertools import takewhile

from django.conf import settings
from django.db.models import Q
from msgspec.structs import replace as amend

from sessions_app import catalog, toolsets
from sessions_app.config.schema import Provider
from sessions_app.lifecycle import Asking
from sessions_app.models import Attempt, Part, Session, Turn
from sessions_app.refusals import Invalid
from sessions_app.values import Failure
from sessions_app.vocabulary import AttemptState, Ending, ErrorKind, PartType, Purpose, ToolState
from workers import compaction, fallback, history, tools
from workers.fitting import Room
from workers.gate import Situation
from workers.providers.request import AssistantMessage, Called, Request, Target

MAX_SOCKET_FAILURES = 3
MAX_SUMMARY_OVERFLOWS = 2
# For a request that is planned and never sent.
_NO_PROVIDER = Provider(protocol="openai-chat")


@dataclass(frozen=True)
class Plan:
    request: Request
    asking: Asking
    situation: Situation
    failing_since: float | None
    fallback_ready_at: float = 0
    # Set where the request cannot be sent. The attempt fails with it, and the gate moves on.
    unsendable: Failure | None = None

    def situation_now(self) -> Situation:
        seconds = time.time() - self.failing_since if self.failing_since else 0
        wait = max(0, self.fallback_ready_at - time.time())
        return replace(self.situation, seconds_failing=seconds, fallback_wait=wait)


def plan(
    session: Session,
    turn: Turn,
    toolset: tools.Toolset | None = None,
    historian: history.Historian | None = None,
) -> Plan:
    past = history.load(session, turn.model, historian)
    room = Room.of(past, turn.model)
    tries = [a for a in past.attempts if a.step == turn.step and a.turn_id == turn.pk]
    failed_on_any = [attempt for attempt in tries if attempt.state == AttemptState.FAILED]
    failed = [attempt for attempt in failed_on_any if attempt.model == turn.model]
    other = fallback.candidate(session, turn, failed_on_any)
    may_compact = bool(past.replies) and all(a.position != past.compacted_at for a in tries)
    target, unsendable = _target(turn, has_fallback=other is not None)
    request = _request(
        session, turn, target, past, toolsets.built_in(session) if toolset is None else toolset
    )
    size = compaction.request_tokens(request, past)
    asking = Asking(
        request.target.origin,
        note_ids=[note.pk for note in past.waiting_notes],
        request_tokens=size,
    )
    situation = Situation(
        failures=sum(_was_a_fault(attempt) for attempt in failed),
        empty_replies=sum(attempt.error_kind == ErrorKind.EMPTY for attempt in failed),
        turn_has_substance=turn.step > 1 and _has_substance(turn, past),
        can_compact=may_compact,
        may_be_too_large=room.could_explain_a_rejection(size),
        can_shorten=past.has_long_unanswered_before(turn)
        and not any(attempt.suspected_overflow for attempt in failed),
        window_is_known=room.window is not None,
        tool_names=frozenset(tool.name for tool in request.tools),
        refused=request.refused,
        fallback=other.model if other else "",
    )
    failing_since = next((a.ended_at.timestamp() for a in failed_on_any if a.ended_at), None)
    context = max(size, compaction.context_tokens(past, session.system_prompt))
    # With no count from the provider, `context` errs high, which would starve the reply.
    is_counted = any(reply.context_tokens for reply in past.replies[-1:])
    request = amend(request, tokens_left=room.left_by(context if is_counted else size))
    ready_at = other.ready_at if other else 0
    step = Plan(request, asking, situation, failing_since, ready_at, unsendable)
    window = room.to_compact_for(context, failed) if may_compact else None
    return _compaction(step, room, window, tries) if window else step


def _request(
    session: Session, turn: Turn, target: Target, past: history.History, toolset: tools.Toolset
) -> Request:
    runner = settings.TURNWATCH.runner
    refused = (lesson.refused_option for lesson in past.lessons if lesson.model == turn.model)
    return Request(
        target=target,
        system=session.system_prompt,
        messages=past.messages(),
        tools=tools.offered(toolset),
        conversation=str(session.pk),
        allow_websocket=session.socket_failures < MAX_SOCKET_FAILURES,
        idle_timeout_seconds=runner.idle_timeout_seconds,
        thinking_timeout_seconds=runner.thinking_timeout_seconds,
        refused=frozenset(filter(None, refused)),
    )


def _was_a_fault(failed: Attempt) -> bool:
    """As opposed to a request that was put right and sent anew, which uses up no retry."""
    mended = (ErrorKind.CONTEXT_OVERFLOW, ErrorKind.INVALID_REQUEST)
    return failed.error_kind not in mended and not failed.refused_option


def _target(turn: Turn, has_fallback: bool) -> tuple[Target, Failure | None]:
    """The settings may have lost the provider or the variant since the turn was queued."""
    name, _, model = turn.model.partition("/")
    try:
        provider = catalog.provider_of_turn(turn.model, turn.variant, turn.created_at)
    except Invalid as refusal:
        if not has_fallback:
            raise
        failure = Failure(ErrorKind.INVALID_REQUEST, sentence=str(refusal))
        return Target(name, _NO_PROVIDER, model), failure
    if turn.model == catalog.DEMO_MODEL:
        from workers.demo import stage  # It brings in the lab, which only the demo needs.

        provider = stage.provider_for(turn)
    return Target(name, provider, model, turn.variant), None


def _compaction(step: Plan, room: Room, window: int, tries: list[Attempt]) -> Plan:
    before = compaction.cut_point(room.past, window)
    request = amend(
        step.request,
        system=compaction.SYSTEM_PROMPT,
        messages=[compaction.summary_request(room.past, before, window)],
        tools=(),
    )
    size = compaction.request_tokens(request)
    # The summary's own request was cut to fit by a cautious count, so its room is judged by one.
    request = amend(request, tokens_left=room.left_by(size * 3 // 2))
    situation = replace(
        step.situation,
        is_compaction=True,
        can_compact=sum(a in tries for a in room.unfit_summaries) < MAX_SUMMARY_OVERFLOWS,
        may_be_too_large=room.could_explain_a_rejection(size),
        can_shorten=False,
    )
    asking = Asking(step.asking.origin, Purpose.COMPACTION, before, request_tokens=size)
    return replace(step, request=request, asking=asking, situation=situation)


def _has_substance(turn: Turn, past: history.History) -> bool:
    """Nearly always a recent call has completed, and the rows need not be asked."""
    for entry in takewhile(lambda e: e.position > (turn.position or 0), reversed(past.entries)):
        told = entry.message.parts if isinstance(entry.message, AssistantMessage) else []
        if any(isinstance(part, Called) and not part.is_error for part in told):
            return True
    steps = Attempt.objects.filter(turn=turn, state=AttemptState.COMPLETED, purpose=Purpose.REPLY)
    parts = Part.objects.filter(attempt__in=steps.exclude(ending=Ending.WRITTEN_CALL))
    said = Q(type=PartType.TEXT, text__regex=r"\S")
    return parts.filter(Q(state=ToolState.COMPLETED) | said).exists()
