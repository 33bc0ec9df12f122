"""Applies our laws to a tool's story: the same rows and the same process give the same turns."""

from msgspec.structs import replace

from sessions_app.mirrors.judged import JudgedAttempt, JudgedPart, JudgedTurn
from sessions_app.mirrors.transcripts.judging_replies import Setting, judge_replies, subject_of
from sessions_app.mirrors.transcripts.story import Live, Stretch
from sessions_app.values import Failure
from sessions_app.vocabulary import (
    AttemptState,
    Effect,
    ErrorKind,
    Finish,
    PartType,
    Purpose,
    ToolState,
    Trigger,
    TurnState,
    WaitingFor,
)

# A process's start is known only to about a second.
_CLOCK_SLACK = 1000
_SAID = (PartType.TEXT, PartType.REFUSAL)


def judge(stretches: list[Stretch], live: Live | None, tool: str) -> list[JudgedTurn]:
    """Without `live` no process is at work. `tool` is its name, as it stands in a sentence."""
    unfinished = Failure(
        ErrorKind.UNFINISHED, sentence=f"{tool}'s record of this ends before it was finished."
    )
    turns: list[JudgedTurn] = []
    for stretch in stretches:
        at_work = live if stretch is stretches[-1] and _is_at_work(stretch, live) else None
        turn = JudgedTurn(
            key=stretch.key,
            trigger=stretch.trigger if turns else Trigger.PROMPT,
            prompt=stretch.prompt,
            created_at=stretch.created_at,
        )
        cut_by = stretch.failure or unfinished
        turn.attempts = judge_replies(stretch.replies, Setting(tool, at_work, cut_by))
        if at_work:
            _keep_open(turn, stretch)
        else:
            _settle(turn, stretch, unfinished)
        turns.append(turn)
    return turns


def _last_heard(stretch: Stretch) -> int:
    times = [stretch.created_at]
    for reply in stretch.replies[-2:]:
        times += [reply.started_at, reply.heard_at]
        times += [call.ended_at or call.started_at or 0 for call in reply.calls]
    return max(times)


def _is_at_work(stretch: Stretch, live: Live | None) -> bool:
    if live is None or stretch.ended_at is not None:
        return False
    heard_at = _last_heard(stretch)
    gave_up = live.idle_since is not None and live.idle_since >= heard_at
    return live.since <= heard_at + _CLOCK_SLACK and not gave_up


def _keep_open(turn: JudgedTurn, stretch: Stretch) -> None:
    parts = [part for attempt in turn.attempts for part in attempt.parts]
    running = {part.effect for part in parts if part.state == ToolState.RUNNING}
    retry_at = stretch.replies[-1].retry_at if stretch.replies else None
    if any(part.state == ToolState.AWAITING_APPROVAL for part in parts):
        turn.waiting_for = WaitingFor.APPROVAL
    elif retry_at:
        turn.waiting_for, turn.wake_at = WaitingFor.RETRY, retry_at
    elif running == {Effect.DELEGATES}:
        turn.waiting_for = WaitingFor.SUBAGENT
    turn.state = TurnState.WAITING if turn.waiting_for else TurnState.RUNNING


def _settle(turn: JudgedTurn, stretch: Stretch, unfinished: Failure) -> None:
    final = _final(turn)
    if stretch.ended_at is None:
        turn.state, turn.failure = TurnState.ABORTED, _naming_doubt(turn, unfinished)
    else:
        turn.state, turn.failure = _ending(final, stretch.failure)
    turn.ended_at = max(_last_heard(stretch), stretch.ended_at or 0)
    if final and turn.state == TurnState.COMPLETED and final.finish != Finish.TOOL_CALLS:
        turn.answered = any(part.type in _SAID and part.text.strip() for part in final.parts)


def _ending(
    final: JudgedAttempt | None, failure: Failure | None
) -> tuple[TurnState, Failure | None]:
    if failure and failure.kind == ErrorKind.CANCELLED:
        return TurnState.CANCELLED, failure
    if failure:
        was_cut = final is not None and final.state == AttemptState.INTERRUPTED
        return TurnState.INTERRUPTED if was_cut else TurnState.FAILED, failure
    if final is None:
        return TurnState.FAILED, Failure(ErrorKind.EMPTY)
    if final.failure:
        return TurnState(final.state), final.failure
    if final.finish == Finish.SAFETY:
        return TurnState.FAILED, Failure(ErrorKind.SAFETY)
    return TurnState.COMPLETED, None


def _final(turn: JudgedTurn) -> JudgedAttempt | None:
    """The last attempt. A compaction that went well counts only where it is all that was asked."""
    for attempt in reversed(turn.attempts):
        if attempt.purpose == Purpose.REPLY or attempt.state != AttemptState.COMPLETED:
            return attempt
    return turn.attempts[-1] if turn.attempts else None


def _naming_doubt(turn: JudgedTurn, failure: Failure) -> Failure:
    """Adds the call that was cut off with the turn, since it may have taken effect."""
    parts: list[JudgedPart] = turn.attempts[-1].parts if turn.attempts else []
    cut = next((part for part in parts if part.state == ToolState.INTERRUPTED), None)
    if cut is None:
        return failure
    return replace(failure, sentence=f"{failure.message} In doubt: {subject_of(cut)}")
