"""Limits on unattended work, checked before each request. A turn that they end can be resumed."""

from django.conf import settings

from sessions_app.models import Attempt, Part, Session, Turn
from sessions_app.values import Failure
from sessions_app.vocabulary import AttemptState, Ending, ErrorKind, NotRun, PartType, Purpose

MAX_REPEATS = 5
MAX_BAD_STEPS = 3
MAX_CONTINUATIONS = 3
_BAD_INPUT = (NotRun.TRUNCATED, NotRun.MALFORMED, NotRun.UNKNOWN_TOOL)


def breached_guard(root: Session, turn: Turn) -> Failure | None:
    spent, budget = root.cost_usd or 0, root.budget_usd
    if budget is not None and spent >= budget:
        return _limit(f"The budget of ${budget:g} is spent. Raise it to resume.")
    if turn.step == 1:
        return None
    max_steps = settings.TURNWATCH.runner.max_steps
    if turn.step > max_steps:
        return _limit(f"The turn reached its limit of {max_steps} steps.")

    replies = Attempt.objects.filter(
        session_id=turn.session_id, turn=turn, state=AttemptState.COMPLETED, purpose=Purpose.REPLY
    )
    steps = list(replies.order_by("-position").only("ending")[:MAX_REPEATS])
    calls = Part.objects.filter(attempt__in=steps, type=PartType.TOOL)
    recent = list(calls.order_by("-attempt__position", "-index"))
    return _bad_input(steps, recent) or _endless(steps) or _looping(recent[:MAX_REPEATS])


def _bad_input(steps: list[Attempt], calls: list[Part]) -> Failure | None:
    spoiled = {call.attempt_id for call in calls if call.reason in _BAD_INPUT}
    bad_steps = sum(step.pk in spoiled for step in steps[:MAX_BAD_STEPS])
    return Failure(ErrorKind.TOOL_INPUT) if bad_steps == MAX_BAD_STEPS else None


def _endless(steps: list[Attempt]) -> Failure | None:
    unfinished = (Ending.CONTINUE, Ending.BAD_GENERATION, Ending.CONTEXT_FULL)
    if (
        sum(step.ending in unfinished for step in steps[: MAX_CONTINUATIONS + 1])
        <= MAX_CONTINUATIONS
    ):
        return None
    return _limit(
        f"The model was asked to go on {MAX_CONTINUATIONS} times in a row and did not finish."
    )


def _looping(calls: list[Part]) -> Failure | None:
    distinct = {(call.name, call.arguments, call.state, call.output) for call in calls}
    if len(calls) < MAX_REPEATS or len(distinct) > 1 or calls[0].reason in _BAD_INPUT:
        return None
    return _limit(
        f"The model made the same call, with the same result, {MAX_REPEATS} times in a row."
    )


def _limit(sentence: str) -> Failure:
    return Failure(ErrorKind.LIMIT, sentence=sentence)
