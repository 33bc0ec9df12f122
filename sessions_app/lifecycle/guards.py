"""Limits on unattended work. A turn that they end can be resumed."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple
from uuid import UUID

from django.conf import settings

from sessions_app import sql
from sessions_app.lifecycle.change import Change
from sessions_app.lifecycle.parts import open_parts
from sessions_app.lifecycle.settling import settle
from sessions_app.lifecycle.totals import spent_usd
from sessions_app.models import Attempt, Part, Session, Turn
from sessions_app.values import Failure
from sessions_app.vocabulary import (
    AttemptState,
    Ending,
    ErrorKind,
    NotRun,
    PartType,
    Purpose,
    ToolState,
    TurnState,
)

MAX_REPEATS = 5
# The longest run of calls that is recognized when it repeats.
MAX_CYCLE = 12
MAX_BAD_STEPS = 3
MAX_CONTINUATIONS = 3
_REMEMBERED_CALLS = MAX_REPEATS * MAX_CYCLE
_BAD_INPUT = (NotRun.TRUNCATED, NotRun.MALFORMED, NotRun.UNKNOWN_TOOL)
_UNFINISHED = (Ending.CONTINUE, Ending.BAD_GENERATION, Ending.CONTEXT_FULL, Ending.WRITTEN_CALL)
# A step's calls that did not run come first, so that none hides behind a great many that did.
_LAST_CALLS = """
    SELECT step.ending, call.state, call.name, call.argument_bytes, substr(call.arguments, 1, 200)
    FROM sessions_app_attempt AS step LEFT JOIN sessions_app_part AS call
        ON call.attempt_id = step.id AND call.type = 'tool' AND call.ended_at IS NOT NULL
    WHERE step.session_id = %s AND step.position > %s
        AND step.state = 'completed' AND step.purpose = 'reply'
    ORDER BY step.position DESC, call.state = 'not_run' DESC, call.ended_at DESC, call."index" DESC
    LIMIT %s"""


class _Call(NamedTuple):
    """A settled call without its long texts, which are read only once a cycle is likely."""

    pk: UUID
    attempt_id: UUID
    name: str
    argument_bytes: int
    state: str
    reason: str


def breached_guard(root: Session, turn: Turn) -> Failure | None:
    """Asked before each request."""
    if root.budget_usd is not None and spent_usd(root) >= root.budget_usd:
        counting = ", counting an estimate for unreported usage" if root.estimated_usd else ""
        return _limit(f"The budget of ${root.budget_usd:g} is spent{counting}. Raise it to resume.")
    if turn.step == 1:
        return None
    max_steps = settings.TURNWATCH.runner.max_steps
    if turn.step > max_steps:
        return _limit(f"The turn reached its limit of {max_steps} steps.")
    if _is_plainly_getting_on(turn):
        return None

    steps = _recent_steps(turn)
    calls = _recent_calls(steps)
    return _bad_input(steps, calls) or _endless(steps) or _circling(calls)


def stop_if_circling(change: Change, turn: Turn) -> bool:
    """Asked between the calls of one reply. Ends the turn, and with it the calls that are left."""
    if _is_plainly_getting_on(turn):
        return False
    failure = _circling(_recent_calls(_recent_steps(turn)))
    if failure:
        why = {"reason": NotRun.BLOCKED, "summary": "the model was repeating itself"}
        change.move_calls(open_parts(turn), ToolState.NOT_RUN, **why)
        settle(change, turn, TurnState.FAILED, failure)
    return failure is not None


def _is_plainly_getting_on(turn: Turn) -> bool:
    """The last few calls all ran, and the newest is like none of the others. No guard can trip."""
    # One more than a cycle needs, since the reply that is at work may have no settled call yet.
    rows = sql.rows(_LAST_CALLS, turn.session_id, turn.position, most := MAX_CYCLE + 2)
    if any(ending in _UNFINISHED or state == ToolState.NOT_RUN for ending, state, *_ in rows):
        return False
    calls = [call for _, state, *call in rows if state]
    saw_enough = len(rows) < most or len(calls) > MAX_CYCLE
    return saw_enough and not (calls and calls[0] in calls[1:])


def _recent_steps(turn: Turn) -> dict[UUID, str]:
    """Each step's ending, newest first."""
    replies = Attempt.objects.filter(
        session_id=turn.session_id,
        position__gt=turn.position,
        state=AttemptState.COMPLETED,
        purpose=Purpose.REPLY,
    )
    return dict(replies.order_by("-position").values_list("pk", "ending")[:_REMEMBERED_CALLS])


def _recent_calls(steps: dict[UUID, str]) -> list[_Call]:
    """Newest first. Calls that did not run count once for their step, as one denial ends all."""
    settled = Part.objects.filter(attempt__in=list(steps), type=PartType.TOOL)
    rows = settled.exclude(ended_at=None).order_by("-ended_at", "-index")
    distinct = {}
    for call in map(_Call._make, rows.values_list(*_Call._fields)[: 2 * _REMEMBERED_CALLS]):
        not_run = call.state == ToolState.NOT_RUN
        distinct[(call.attempt_id, call.reason) if not_run else call.pk] = call
    return list(distinct.values())


def _bad_input(steps: dict[UUID, str], calls: list[_Call]) -> Failure | None:
    spoiled = {call.attempt_id for call in calls if call.reason in _BAD_INPUT}
    written = {pk for pk, ending in steps.items() if ending == Ending.WRITTEN_CALL}
    last = set(list(steps)[:MAX_BAD_STEPS])
    if len(last) < MAX_BAD_STEPS or not last <= spoiled | written:
        return None
    sentence = "The model kept writing its calls as text. Its server may not support tools."
    return Failure(ErrorKind.TOOL_INPUT, sentence=sentence if last <= written else "")


def _endless(steps: dict[UUID, str]) -> Failure | None:
    last = list(steps.values())[: MAX_CONTINUATIONS + 1]
    if sum(ending in _UNFINISHED for ending in last) <= MAX_CONTINUATIONS:
        return None
    return _limit(
        f"The model was asked to go on {MAX_CONTINUATIONS} times in a row and did not finish."
    )


def _circling(calls: list[_Call]) -> Failure | None:
    if not (likely := _periods([(call.name, call.argument_bytes, call.state) for call in calls])):
        return None
    alike = [call.pk for call in calls[: likely[-1] * MAX_REPEATS]]
    texts = Part.objects.filter(pk__in=alike).values_list("pk", "name", "arguments", "output")
    whole = {row[0]: row[1:] for row in texts}
    if not (periods := _periods([whole[pk] for pk in alike])):
        return None
    what = "call, with the same result"
    if periods[0] > 1:
        what = f"{periods[0]} calls, with the same results"
    return _limit(f"The model made the same {what}, {MAX_REPEATS} times in a row.")


def _periods(items: Sequence[Hashable]) -> list[int]:
    """The lengths of the runs that `items` open with `MAX_REPEATS` times over, shortest first."""
    return [
        length
        for length in range(1, min(MAX_CYCLE, len(items) // MAX_REPEATS) + 1)
        if all(items[at] == items[at - length] for at in range(length, length * MAX_REPEATS))
    ]


def _limit(sentence: str) -> Failure:
    return Failure(ErrorKind.LIMIT, sentence=sentence)
