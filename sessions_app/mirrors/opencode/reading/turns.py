"""Judges a transcript, turn by turn."""

import json

from msgspec import Struct
from msgspec.structs import replace

from sessions_app import tools
from sessions_app.mirrors import prompts
from sessions_app.mirrors.judged import JudgedAttempt, JudgedTurn
from sessions_app.mirrors.opencode.reading.attempts import judge_attempts, text_part
from sessions_app.mirrors.opencode.reading.grouping import Stretch, stretches
from sessions_app.mirrors.opencode.reading.transcript import (
    Claim,
    Live,
    Prompt,
    StoredReply,
    Transcript,
)
from sessions_app.text import clip
from sessions_app.values import Failure
from sessions_app.vocabulary import (
    TASK_TOOL,
    AttemptState,
    ErrorKind,
    Finish,
    NotRun,
    PartType,
    Purpose,
    ToolState,
    Trigger,
    TurnState,
    WaitingFor,
)

Ending = tuple[TurnState, Failure | None]

# A prompt this close to the end of a step came while opencode was at work.
_STEERING_MILLISECONDS = 2000
_LEFT = Failure(ErrorKind.UNFINISHED, sentence="opencode left this unfinished.")
_SAVED_OPEN = Failure(
    ErrorKind.UNFINISHED,
    sentence="This was unfinished when it was saved. Whether opencode went on is unknown.",
)
_DENIED = Failure(ErrorKind.CANCELLED, sentence="A call was denied, so opencode ended the turn.")
_DISMISSED = Failure(
    ErrorKind.CANCELLED, sentence="A person dismissed a question, so opencode ended the turn."
)
_MERGED = Failure(ErrorKind.CANCELLED, sentence="opencode took this up with the next prompt.")
_UNWOKEN = Failure(
    ErrorKind.CANCELLED, sentence="This session was stopped, so the result did not wake it."
)


class _Setting(Struct):
    """What surrounds one stretch."""

    live: Live
    # The prompt after it, and the turn before it.
    following: Prompt | None
    previous: JudgedTurn | None
    # What to say of anything that it left open.
    unfinished: Failure
    is_working: bool


def judge(transcript: Transcript, live: Live | None = None) -> list[JudgedTurn]:
    """Without `live` the transcript is a file, in which nothing is still running."""
    found = stretches(transcript.entries)
    working = _at_work(found, live) if live and live.busy else len(found)
    turns: list[JudgedTurn] = []
    for index, stretch in enumerate(found):
        following = found[index + 1].prompt if index + 1 < len(found) else None
        previous = turns[-1] if turns else None
        unfinished = _unfinished(following, watched=live is not None)
        setting = _Setting(live or Live(), following, previous, unfinished, index == working)
        turn = _begin(stretch, previous, is_child=bool(transcript.parent_id))
        if stretch.replies or not (index > working or (stretch.prompt and stretch.prompt.queued)):
            _judge(turn, stretch, setting)
        turns.append(turn)
    _place_asides(found, turns)
    return turns


def _unfinished(following: Prompt | None, watched: bool) -> Failure:
    if following and following.after_restart:
        return Failure(ErrorKind.RESTART, sentence="opencode restarted during this reply.")
    return _LEFT if following or watched else _SAVED_OPEN


def _at_work(found: list[Stretch], live: Live) -> int:
    """The last stretch, unless prompts are queued behind a reply that is still open."""
    begun = [i for i, s in enumerate(found) if s.replies or not (s.prompt and s.prompt.queued)]
    replied = [index for index in begun if found[index].replies]
    if replied and _is_open(found[replied[-1]].replies[-1], live) and not found[replied[-1]].idle:
        following = found[replied[-1] + 1 :]
        if not any(s.prompt and s.prompt.after_restart for s in following):
            return replied[-1]
    return begun[-1] if begun else len(found)


def _is_open(reply: StoredReply, live: Live) -> bool:
    return reply.ended is None and reply.key not in live.witnessed.abandoned


def _begin(stretch: Stretch, previous: JudgedTurn | None, is_child: bool) -> JudgedTurn:
    prompt = stretch.prompt
    if prompt is None:
        first = stretch.replies[0]
        return JudgedTurn(
            key=first.key, trigger=Trigger.PROMPT, prompt="", created_at=first.started
        )
    trigger = prompts.trigger_of(prompt.text, prompt.synthetic)
    was_cut = previous is not None and previous.ended_at is not None and not previous.answered
    if trigger == Trigger.RESUME or prompt.after_restart or (is_child and was_cut):
        trigger = Trigger.RESUME if previous else Trigger.PROMPT
    return JudgedTurn(
        key=prompt.key, trigger=trigger, prompt=prompt.text, created_at=prompt.created
    )


def _judge(turn: JudgedTurn, stretch: Stretch, setting: _Setting) -> None:
    live, last = setting.live, stretch.replies[-1] if stretch.replies else None
    streaming = last if setting.is_working and last and _is_open(last, live) else None
    turn.attempts = judge_attempts(stretch.replies, live, streaming, setting.unfinished)
    ending = _own_ending(turn, stretch, streaming is not None)
    if ending is None and setting.is_working:
        _keep_open(turn, live.retry_at or (last.retry_at if last else None))
        return
    turn.state, turn.failure = ending or _implied_ending(turn, stretch, setting)
    if turn.state == TurnState.ABORTED and turn.failure:
        turn.failure = _naming_doubt(turn, turn.failure)
    before = (setting.previous and setting.previous.ended_at) or 0
    ends = [attempt.ended_at or 0 for attempt in turn.attempts] or [before]
    turn.ended_at = max(turn.created_at, stretch.idle.created if stretch.idle else 0, *ends)
    final = _final(turn)
    if final and turn.state == TurnState.COMPLETED and final.finish != Finish.TOOL_CALLS:
        turn.answered = any(p.type == PartType.TEXT and p.text.strip() for p in final.parts)


def _naming_doubt(turn: JudgedTurn, failure: Failure) -> Failure:
    """Adds the call that was cut off with the turn, since it may have taken effect."""
    parts = turn.attempts[-1].parts if turn.attempts else []
    cut = next((part for part in parts if part.state == ToolState.INTERRUPTED), None)
    if cut is None:
        return failure
    subject = tools.subject(cut.name, json.loads(cut.arguments or "{}")) or cut.name
    return replace(failure, sentence=f"{failure.message} In doubt: {clip(subject, 200)}")


def _final(turn: JudgedTurn) -> JudgedAttempt | None:
    """The last attempt, passing over a compaction that went well."""
    for attempt in reversed(turn.attempts):
        if attempt.purpose == Purpose.REPLY or attempt.state != AttemptState.COMPLETED:
            return attempt
    return None


def _own_ending(turn: JudgedTurn, stretch: Stretch, streaming: bool) -> Ending | None:
    """None unless the stretch itself shows that it is over."""
    final, idle = _final(turn), stretch.idle
    if idle and idle.failure:
        if idle.failure.kind == ErrorKind.CANCELLED:
            return TurnState.CANCELLED, idle.failure
        cut = final is not None and final.state == AttemptState.INTERRUPTED
        return TurnState.INTERRUPTED if cut else TurnState.FAILED, idle.failure
    if final is None:
        return (TurnState.FAILED, Failure(ErrorKind.EMPTY)) if idle else None
    last = stretch.replies[-1]
    if final.failure:
        goes_on = streaming or last.retry_at or (last.finish == "unknown" and not last.failure)
        return None if goes_on and not idle else (TurnState(final.state), final.failure)
    if final.finish == Finish.SAFETY:
        return TurnState.FAILED, Failure(ErrorKind.SAFETY)
    if final.state == AttemptState.COMPLETED and (idle or final.finish != Finish.TOOL_CALLS):
        return TurnState.COMPLETED, None
    return None


def _implied_ending(turn: JudgedTurn, stretch: Stretch, setting: _Setting) -> Ending:
    final, following, previous = _final(turn), setting.following, setting.previous
    if final is None and previous and (failure := _stopped_with(previous, turn)):
        return TurnState.CANCELLED, failure
    if final and any(part.reason == NotRun.DENIED for part in final.parts):
        dismissed = any(call.claim == Claim.DISMISSED for call in stretch.replies[-1].calls)
        return TurnState.CANCELLED, _DISMISSED if dismissed else _DENIED
    busy_until = (
        final.ended_at if final else max(turn.created_at, (previous and previous.ended_at) or 0)
    )
    steered = (
        following is not None
        and not following.after_restart
        and following.created <= (busy_until or 0) + _STEERING_MILLISECONDS
    )
    if final and final.failure:
        cut_mid_retry = stretch.replies[-1].retry_at and not steered
        return (
            (TurnState.ABORTED, setting.unfinished)
            if cut_mid_retry
            else (TurnState(final.state), final.failure)
        )
    worked = any(p.state == ToolState.COMPLETED for a in turn.attempts for p in a.parts)
    if steered:
        return (TurnState.COMPLETED, None) if worked else (TurnState.CANCELLED, _MERGED)
    if final and worked and stretch.prompt is None and following is None:
        final.findings.append(
            "This is an excerpt: the prompt, and what came after this, are unknown."
        )
        return TurnState.COMPLETED, None
    return TurnState.ABORTED, setting.unfinished


def _stopped_with(previous: JudgedTurn, turn: JudgedTurn) -> Failure | None:
    """Why a turn with no reply never began, if that was the stop of the turn before it."""
    if previous.state != TurnState.CANCELLED or previous.failure == _MERGED:
        return None
    if turn.trigger == Trigger.SUBAGENT_RESULT:
        return _UNWOKEN
    return previous.failure if turn.created_at <= (previous.ended_at or 0) else None


def _keep_open(turn: JudgedTurn, retry_at: int | None) -> None:
    parts = turn.attempts[-1].parts if turn.attempts else []
    running = {part.name for part in parts if part.state == ToolState.RUNNING}
    if any(part.state == ToolState.AWAITING_APPROVAL for part in parts):
        turn.waiting_for = WaitingFor.APPROVAL
    elif retry_at:
        turn.waiting_for, turn.wake_at = WaitingFor.RETRY, retry_at
    elif running == {TASK_TOOL}:
        turn.waiting_for = WaitingFor.SUBAGENT
    turn.state = TurnState.WAITING if turn.waiting_for else TurnState.RUNNING


def _place_asides(found: list[Stretch], turns: list[JudgedTurn]) -> None:
    """A part needs an attempt, so each aside joins the next one, or else the last."""
    last = None
    for stretch, turn in zip(found, turns, strict=True):
        for last in turn.attempts:
            last.parts[:0] = [text_part(aside, last) for aside in stretch.asides[last.key]]
    trailing = found[-1].asides[""] if found else []
    if last:
        last.parts += [text_part(aside, last) for aside in trailing]
    elif trailing:
        turns[-1].prompt += "".join(f"\n\n[{aside.name}] {aside.text}" for aside in trailing)
