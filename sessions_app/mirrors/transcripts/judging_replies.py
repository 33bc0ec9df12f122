"""Judges the requests of one turn, with their calls."""

from collections import Counter

import msgspec

from sessions_app import sentences, tools
from sessions_app.mirrors.judged import JudgedAttempt, JudgedPart
from sessions_app.mirrors.transcripts.story import Call, Live, StoredReply
from sessions_app.text import clip
from sessions_app.values import Failure
from sessions_app.vocabulary import (
    AttemptState,
    Effect,
    ErrorKind,
    Finish,
    NotRun,
    PartType,
    Purpose,
    ToolState,
)

_WORK = (ToolState.COMPLETED, ToolState.FAILED)
_SAID = (PartType.TEXT, PartType.REFUSAL)
_LARGEST_EXIT_CODE = 2**31 - 1


class Setting(msgspec.Struct):
    tool: str
    # The process, if it is at work on this turn.
    live: Live | None
    # What to say of anything that was left open.
    cut_by: Failure


def judge_replies(replies: list[StoredReply], setting: Setting) -> list[JudgedAttempt]:
    attempts = []
    step, number, has_substance = 1, 1, False
    runs: Counter[tuple[str, str]] = Counter()
    for reply in replies:
        attempt = _judge(reply, setting, is_last=reply is replies[-1])
        attempt.step, attempt.number = step, number
        if reply.purpose == Purpose.REPLY:
            has_substance = has_substance or _has_substance(attempt)
            _require_substance(attempt, has_substance)
        if runs or attempt.state != AttemptState.COMPLETED:
            attempt.findings += _repeats(attempt, runs, setting.tool)
        attempts.append(attempt)
        number += 1
        if attempt.state == AttemptState.COMPLETED and reply.purpose == Purpose.REPLY:
            step, number = step + 1, 1
            runs.clear()
    if setting.live and replies:
        _hold_for_approval(replies[-1], attempts[-1], setting.live)
    return attempts


def subject_of(part: JudgedPart) -> str:
    given = msgspec.json.decode(part.arguments or "{}")
    return clip(tools.subject(part.name, given) or part.name, 200)


def _judge(reply: StoredReply, setting: Setting, is_last: bool) -> JudgedAttempt:
    is_live = is_last and setting.live is not None
    state, failure = _ending(reply, setting.cut_by, is_live)
    attempt = JudgedAttempt(
        key=reply.key,
        purpose=reply.purpose,
        model=reply.model,
        variant=reply.variant,
        state=state,
        finish=reply.finish or "" if state == AttemptState.COMPLETED else "",
        raw_finish=reply.raw_finish,
        failure=failure,
        findings=list(reply.findings),
        usage=reply.usage,
        cost_usd=reply.cost_usd,
        started_at=reply.started_at,
        ended_at=None if state == AttemptState.STREAMING else max(reply.started_at, reply.heard_at),
    )
    for index, item in enumerate(reply.parts):
        if isinstance(item, Call):
            attempt.parts.append(_judge_call(item, item.call_id or str(index), attempt, setting))
        else:
            # Text is stored only once it is whole.
            attempt.parts.append(
                JudgedPart(
                    key=str(index),
                    type=item.type,
                    text=item.text,
                    name=item.name,
                    ended_at=reply.started_at,
                )
            )
    return attempt


def _ending(
    reply: StoredReply, cut_by: Failure, is_live: bool
) -> tuple[AttemptState, Failure | None]:
    failure = reply.failure
    if failure is None:
        if reply.finish:
            return AttemptState.COMPLETED, None
        if is_live:
            return AttemptState.STREAMING, None
        failure = cut_by
    if failure.kind == ErrorKind.UNFINISHED:
        return AttemptState.ABORTED, failure
    if failure.kind == ErrorKind.CANCELLED:
        return AttemptState.CANCELLED, failure
    has_output = any(isinstance(part, Call) or part.type != PartType.OTHER for part in reply.parts)
    return AttemptState.INTERRUPTED if has_output else AttemptState.FAILED, failure


def _judge_call(call: Call, key: str, attempt: JudgedAttempt, setting: Setting) -> JudgedPart:
    part = JudgedPart(
        key=key,
        type=PartType.TOOL,
        name=call.name,
        effect=call.effect,
        call_id=call.call_id,
        arguments="" if call.input is None else msgspec.json.encode(call.input).decode(),
        state=call.state,
        reason=call.reason,
        summary=call.summary,
        output=call.output,
        diff=call.diff,
        exit_code=call.exit_code if abs(call.exit_code or 0) <= _LARGEST_EXIT_CODE else None,
        child=call.child,
        started_at=call.started_at,
    )
    if not call.state:
        if setting.live:
            part.state = ToolState.PENDING if call.started_at is None else ToolState.RUNNING
            return part
        _cut(part, call, attempt, setting)
    if part.state == ToolState.NOT_RUN:
        part.started_at = None
    elif part.started_at is None:
        part.started_at = attempt.ended_at or attempt.started_at
    ended_at = call.ended_at or attempt.ended_at or attempt.started_at
    part.ended_at = max(ended_at, part.started_at or 0)
    return part


def _cut(part: JudgedPart, call: Call, attempt: JudgedAttempt, setting: Setting) -> None:
    """The turn is over, and the call has no result."""
    kind = setting.cut_by.kind
    if call.started_at is None:
        usual = NotRun.CANCELLED if kind == ErrorKind.CANCELLED else NotRun.ABORTED
        was_cut = attempt.state == AttemptState.INTERRUPTED
        part.state, part.reason = ToolState.NOT_RUN, NotRun.STREAM_DROPPED if was_cut else usual
    elif call.effect == Effect.DELEGATES:
        part.state, part.reason, part.summary = ToolState.DROPPED, kind, setting.cut_by.message
    else:
        part.state, part.reason = ToolState.INTERRUPTED, kind
        if call.start_is_unsure:
            part.summary = sentences.MAY_NOT_HAVE_STARTED
            attempt.findings.append(
                f"Whether the {call.name} call started is unknown: {setting.tool} stores one "
                "that awaits approval in the same way."
            )


def _hold_for_approval(reply: StoredReply, attempt: JudgedAttempt, live: Live) -> None:
    """A request for approval names no call, so it is matched by its tool and its arguments."""
    unanswered = [
        (call, part)
        for call, part in zip(reply.parts, attempt.parts, strict=True)
        if isinstance(call, Call)
        and not call.state
        and (call.started_at is None or call.start_is_unsure)
    ]
    held = []
    # An earlier call's request stays open for a while once it has been answered in the terminal.
    for asked in (each for each in live.asked if each.at >= reply.started_at):
        for call, part in unanswered:
            if not part.permission and (call.name, call.input) == (asked.name, asked.input):
                part.permission = asked.request
                held.append(part)
                break
    if live.is_asking and not live.asked:
        held = [part for call, part in unanswered if call.effect != Effect.DELEGATES][:1]
        for part in held:
            part.summary = "It is asking in its own terminal. Answer it there."
    for part in held:
        part.state, part.started_at = ToolState.AWAITING_APPROVAL, None


def _speaks(attempt: JudgedAttempt) -> bool:
    return any(part.type in _SAID and part.text.strip() for part in attempt.parts)


def _has_substance(attempt: JudgedAttempt) -> bool:
    spoke = attempt.state == AttemptState.COMPLETED and _speaks(attempt)
    return spoke or any(part.state in _WORK for part in attempt.parts)


def _require_substance(attempt: JudgedAttempt, has_substance: bool) -> None:
    if attempt.finish not in (Finish.STOP, Finish.LENGTH) or _speaks(attempt):
        return
    if any(part.type == PartType.TOOL for part in attempt.parts):
        return
    if attempt.finish == Finish.STOP and has_substance:
        attempt.findings.append("The model ended the turn without a final answer.")
        return
    kind = ErrorKind.LIMIT if attempt.finish == Finish.LENGTH else ErrorKind.EMPTY
    attempt.state, attempt.finish, attempt.failure = AttemptState.FAILED, "", Failure(kind)


def _repeats(attempt: JudgedAttempt, runs: Counter[tuple[str, str]], tool: str) -> list[str]:
    """`runs` counts the earlier attempts of this step that started each call."""
    started = {
        (part.name, subject_of(part))
        for part in attempt.parts
        if part.started_at is not None and part.effect == Effect.CHANGES
    }
    runs.update(started)
    return [
        f"This {name} call ran {'twice' if runs[name, what] == 2 else f'{runs[name, what]} times'}"
        f", because the model asked for it again after {tool}'s request was cut: {what}"
        for name, what in sorted(started)
        if runs[name, what] > 1
    ]
