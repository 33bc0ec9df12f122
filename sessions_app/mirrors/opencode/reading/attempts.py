"""Judges the requests of one turn, and notes what opencode got wrong or left unknown."""

from collections import Counter

from sessions_app.mirrors.judged import JudgedAttempt, JudgedPart
from sessions_app.mirrors.opencode.reading.calls import effect_of, judge_call
from sessions_app.mirrors.opencode.reading.failures import failure_from
from sessions_app.mirrors.opencode.reading.transcript import (
    PERSONS_COMMAND,
    Call,
    Claim,
    Live,
    StoredReply,
    Text,
    call_address,
)
from sessions_app.text import clip
from sessions_app.values import Failure
from sessions_app.vocabulary import (
    AttemptState,
    Effect,
    ErrorKind,
    Finish,
    Purpose,
    ToolState,
)

_RETRIED_UNSEEN = (ErrorKind.RATE_LIMIT, ErrorKind.UNAVAILABLE, ErrorKind.TRANSPORT)
_WORK = (ToolState.COMPLETED, ToolState.FAILED)


def judge_attempts(
    replies: list[StoredReply], live: Live, streaming: StoredReply | None, unfinished: Failure
) -> list[JudgedAttempt]:
    """`streaming` is the reply that opencode is working on; any other open one is `unfinished`."""
    attempts = []
    step, number, has_substance = 1, 1, False
    runs: Counter[tuple[str, str]] = Counter()
    for reply in replies:
        attempt = _judge(reply, live, reply is streaming, unfinished)
        attempt.step, attempt.number = step, number
        if reply.purpose == Purpose.REPLY:
            worked = any(part.state in _WORK for part in attempt.parts)
            spoke = reply.has_text and attempt.state == AttemptState.COMPLETED
            has_substance = has_substance or worked or spoke
            _require_substance(reply, attempt, has_substance)
        attempt.findings += _repeats(reply, attempt, runs)
        attempts.append(attempt)
        number += 1
        if attempt.state == AttemptState.COMPLETED and reply.purpose == Purpose.REPLY:
            step, number = step + 1, 1
            runs.clear()
    return attempts


def text_part(text: Text, attempt: JudgedAttempt) -> JudgedPart:
    is_open = attempt.state == AttemptState.STREAMING and not text.ended
    # A settled time that holds still, or every look at an open attempt would rewrite its parts.
    ended_at = None if is_open else attempt.started_at
    return JudgedPart(
        key=text.key, type=text.type, text=text.text, name=text.name, ended_at=ended_at
    )


def _judge(reply: StoredReply, live: Live, streaming: bool, unfinished: Failure) -> JudgedAttempt:
    state, failure = _ending(reply, _failure(reply, live, streaming), streaming, unfinished)
    last_seen = max([reply.started, *(call.ended or call.started or 0 for call in reply.calls)])
    attempt = JudgedAttempt(
        key=reply.key,
        purpose=reply.purpose,
        model=reply.model,
        variant=reply.variant,
        state=state,
        finish=_finish(reply) if state == AttemptState.COMPLETED else "",
        raw_finish=reply.raw_finish or ("" if reply.finish == "error" else reply.finish),
        failure=failure,
        usage=reply.usage,
        # opencode stores zero for a model whose price it does not know.
        cost_usd=reply.cost or None,
        started_at=reply.started,
        ended_at=None
        if state == AttemptState.STREAMING
        else max(reply.ended or last_seen, reply.started),
    )
    for item in reply.items:
        if isinstance(item, Text):
            attempt.parts.append(text_part(item, attempt))
            continue
        address = call_address(reply.message_id, item.call_id)
        unapproved = address in live.witnessed.unapproved
        attempt.parts.append(judge_call(item, attempt, live.approvals.get(address, ""), unapproved))
    attempt.findings = _findings(reply, attempt)
    return attempt


def _failure(reply: StoredReply, live: Live, streaming: bool) -> Failure | None:
    """1.x tells why it retries only while it waits."""
    seen = live.witnessed.retried.get(reply.key)
    if seen and not reply.finish and (reply.failure is None or reply.retry_at):
        return failure_from("") if seen == ErrorKind.INTERNAL else Failure(seen)
    return reply.failure or (live.retry_failure if streaming else None)


def _ending(
    reply: StoredReply, failure: Failure | None, streaming: bool, unfinished: Failure
) -> tuple[AttemptState, Failure | None]:
    if failure is None and reply.finish in ("unknown", "error"):
        failure = Failure(ErrorKind.INCOMPLETE) if reply.finish == "unknown" else failure_from("")
    if failure is None:
        if reply.finish:
            return AttemptState.COMPLETED, None
        return (AttemptState.STREAMING, None) if streaming else (AttemptState.ABORTED, unfinished)
    # 2.x stores a denial as a stop.
    denied = any(call.claim in (Claim.DENIED, Claim.DISMISSED) for call in reply.calls)
    if failure.kind == ErrorKind.CANCELLED and not denied:
        return AttemptState.CANCELLED, failure
    if failure.kind in (ErrorKind.CANCELLED, ErrorKind.SAFETY, ErrorKind.LIMIT):
        return AttemptState.COMPLETED, None
    return AttemptState.INTERRUPTED if reply.has_output else AttemptState.FAILED, failure


def _finish(reply: StoredReply) -> Finish:
    kind = reply.failure.kind if reply.failure else None
    if reply.finish == "content-filter" or kind == ErrorKind.SAFETY:
        return Finish.SAFETY
    if reply.finish == "length" or kind == ErrorKind.LIMIT:
        return Finish.LENGTH
    return Finish.TOOL_CALLS if reply.calls and reply.finish != PERSONS_COMMAND else Finish.STOP


def _require_substance(reply: StoredReply, attempt: JudgedAttempt, has_substance: bool) -> None:
    if attempt.finish not in (Finish.STOP, Finish.LENGTH) or reply.has_text or reply.calls:
        return
    if attempt.finish == Finish.LENGTH:
        attempt.state, attempt.failure = AttemptState.FAILED, Failure(ErrorKind.LIMIT)
    elif has_substance:
        attempt.findings.append("The model ended the turn without a final answer.")
    else:
        attempt.state, attempt.failure = AttemptState.FAILED, Failure(ErrorKind.EMPTY)
        attempt.findings.append("opencode stored this as a success, though it holds no answer.")


def _findings(reply: StoredReply, attempt: JudgedAttempt) -> list[str]:
    if attempt.state == AttemptState.STREAMING:
        return []
    findings = []
    for item, part in zip(reply.items, attempt.parts, strict=True):
        if isinstance(item, Call):
            findings.append(_call_finding(item, part))
        elif not item.ended and not item.text:
            findings.append(f"opencode did not store the {item.type} that was cut off.")
    if attempt.failure and attempt.failure.kind in _RETRIED_UNSEEN and not reply.has_output:
        findings.append(
            "How many requests this stands for is unknown: opencode stores only the last of "
            "those that fail before any output."
        )
    return list(dict.fromkeys(filter(None, findings)))


def _call_finding(call: Call, part: JudgedPart) -> str:
    if part.state == ToolState.NOT_RUN and call.claim == Claim.NEVER_BEGAN and call.error:
        return f"opencode stored the {call.name} call as an error, but it never started."
    if part.state == ToolState.DROPPED and call.claim == Claim.RETURNED:
        return "opencode told the model that the subagent had completed, though it gave no answer."
    if part.state != ToolState.INTERRUPTED:
        return ""
    if call.claim in (Claim.KILLED, Claim.TIMED_OUT):
        return "opencode stored the command as completed, but it was killed."
    if not call.surely_began:
        return (
            f"Whether the {call.name} call started is unknown: opencode stores one that "
            "awaits approval in the same way."
        )
    return ""


def _repeats(
    reply: StoredReply, attempt: JudgedAttempt, runs: Counter[tuple[str, str]]
) -> list[str]:
    """`runs` counts the earlier attempts of this step that started each call."""
    started = {
        (part.name, _subject(item) or part.arguments)
        for item, part in zip(reply.items, attempt.parts, strict=True)
        if isinstance(item, Call) and part.started_at is not None
    }
    runs.update(started)
    return [
        f"This {'command' if name == 'shell' else f'{name} call'} ran "
        f"{'twice' if runs[name, what] == 2 else f'{runs[name, what]} times'} because opencode "
        f"retried the request: {clip(what, 200)}"
        for name, what in sorted(started)
        if runs[name, what] > 1 and effect_of(name) != Effect.READS
    ]


def _subject(call: Call) -> str:
    """A model words a command's description anew each time, so only the command counts."""
    command = (call.input or {}).get("command")
    return command if isinstance(command, str) else ""
