"""Judges one tool call."""

import json
import re

from sessions_app import tools
from sessions_app.mirrors.judged import JudgedAttempt, JudgedPart
from sessions_app.mirrors.opencode.reading.failures import failure_from
from sessions_app.mirrors.opencode.reading.shapes import Json, string
from sessions_app.mirrors.opencode.reading.transcript import Call, Claim
from sessions_app.values import Failure
from sessions_app.vocabulary import (
    TASK_TOOL,
    AttemptState,
    Effect,
    ErrorKind,
    Finish,
    NotRun,
    PartType,
    ToolState,
)

_REFUSED = {
    Claim.DENIED: NotRun.DENIED,
    Claim.DISMISSED: NotRun.DENIED,
    Claim.BLOCKED: NotRun.BLOCKED,
    Claim.MALFORMED: NotRun.MALFORMED,
    Claim.UNKNOWN_TOOL: NotRun.UNKNOWN_TOOL,
}
_UNSTARTED_BY = {AttemptState.ABORTED: NotRun.ABORTED, AttemptState.CANCELLED: NotRun.CANCELLED}
_CUT_SUMMARIES = {Claim.KILLED: "killed", Claim.TIMED_OUT: "timed out, and was killed"}
_CHILD_ID = re.compile(r"\bses_\w{1,100}")
_WRAPPER = re.compile(r"</?(task|task_result|subagent)\b[^<>]*>")
_NO_ANSWER = ("", "Subagent completed without a text response.")
_UNEXPLAINED_DROP = "The subagent failed. Why is unknown without its own session."
_ALSO_READING = ("list", "webfetch", "websearch", "codesearch", "todoread", "skill", "question")
_LARGEST_EXIT_CODE = 2**31 - 1


def judge_call(call: Call, attempt: JudgedAttempt, permission: str, unapproved: bool) -> JudgedPart:
    """`permission` is the request that it waits on. `unapproved`: it asked, and got no yes."""
    part = JudgedPart(
        key=call.key,
        type=PartType.TOOL,
        name=call.name,
        effect=effect_of(call.name),
        call_id=call.call_id,
        arguments="" if call.input is None else json.dumps(call.input, sort_keys=True),
    )
    ended = call.ended or attempt.ended_at or call.started or attempt.started_at
    is_open = attempt.state == AttemptState.STREAMING and call.ended is None
    if is_open and permission:
        part.state, part.permission = ToolState.AWAITING_APPROVAL, permission
    elif is_open and call.claim == Claim.NEVER_BEGAN:
        part.state = ToolState.PENDING
    elif reason := _why_not_run(call, attempt, unapproved and not is_open):
        part.state, part.reason, part.ended_at = ToolState.NOT_RUN, reason, ended
    else:
        part.started_at, part.child = call.started or attempt.started_at, _child_of(call)
        part.output, part.diff = call.output, call.diff
        if is_open and call.claim == Claim.OPEN:
            part.state = ToolState.RUNNING
        else:
            part.ended_at = max(ended, part.started_at)
            (_settle_task if call.name == TASK_TOOL else _settle)(part, call, attempt)
    if part.state in (ToolState.AWAITING_APPROVAL, ToolState.NOT_RUN):
        part.diff = call.diff or _proposed_change(call.input or {})
    return part


def effect_of(name: str) -> Effect:
    return Effect.READS if name in _ALSO_READING else tools.effect_of(name)


def _proposed_change(given: Json) -> str:
    """The file is not here, so the arguments are all that shows what an edit would do."""
    removed, added = string(given, "oldString"), string(given, "newString", "content")
    return "\n".join(
        sign + line
        for sign, text in (("-", removed), ("+", added))
        if text
        for line in text.removesuffix("\n").split("\n")
    )


def _why_not_run(call: Call, attempt: JudgedAttempt, unapproved: bool) -> NotRun | None:
    cut_short = attempt.state == AttemptState.INTERRUPTED or attempt.finish == Finish.LENGTH
    if call.claim == Claim.MALFORMED and cut_short:
        return NotRun.TRUNCATED
    if call.claim in _REFUSED:
        return _REFUSED[call.claim]
    held_back = unapproved and call.claim in (Claim.OPEN, Claim.CUT) and not call.surely_began
    if call.claim != Claim.NEVER_BEGAN and not held_back:
        return None
    if attempt.state == AttemptState.COMPLETED:
        return NotRun.TRUNCATED if cut_short else NotRun.ABORTED
    return _UNSTARTED_BY.get(attempt.state, NotRun.STREAM_DROPPED)


def _child_of(call: Call) -> str:
    if call.name != TASK_TOOL:
        return ""
    named = _CHILD_ID.search(call.error[:200] or call.output[:200])
    continued = string(call.input or {}, "sessionID", "task_id")
    return call.child or (named[0] if named else continued)


def _settle(part: JudgedPart, call: Call, attempt: JudgedAttempt) -> None:
    if call.claim == Claim.RAISED:
        part.state, part.reason, part.output = ToolState.FAILED, "error", call.error
    elif call.claim == Claim.RETURNED:
        part.state, part.reason = (
            (ToolState.FAILED, "error") if call.exit_code else (ToolState.COMPLETED, "")
        )
        if call.exit_code is not None:
            part.summary = f"exit {call.exit_code}"
            part.exit_code = call.exit_code if abs(call.exit_code) <= _LARGEST_EXIT_CODE else None
    else:
        part.state, part.summary = ToolState.INTERRUPTED, _CUT_SUMMARIES.get(call.claim, "")
        kind = attempt.failure.kind if attempt.failure else "error"
        part.reason = ErrorKind.TIMEOUT if call.claim == Claim.TIMED_OUT else kind


def _settle_task(part: JudgedPart, call: Call, attempt: JudgedAttempt) -> None:
    part.output = _WRAPPER.sub("", call.output).strip()
    if call.claim == Claim.RETURNED and part.output not in _NO_ANSWER:
        part.state = ToolState.COMPLETED
        return
    failure = _why_dropped(call, attempt)
    part.state, part.reason, part.summary = ToolState.DROPPED, failure.kind, failure.message
    part.output = ""


def _why_dropped(call: Call, attempt: JudgedAttempt) -> Failure:
    if call.claim == Claim.RETURNED:
        return Failure(ErrorKind.EMPTY)
    failure = failure_from(call.error)
    if call.claim != Claim.RAISED or failure.kind == ErrorKind.INTERNAL:
        return attempt.failure or Failure(ErrorKind.INTERNAL, sentence=_UNEXPLAINED_DROP)
    return failure
