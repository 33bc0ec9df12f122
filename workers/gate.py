"""The one gate: decides what becomes of every attempt, and so whether anything is asked again.

Every way a request can end arrives here as a `Reply`. Whether it had output is read from the
reply's parts, never from the failure, so a new kind of failure cannot get round the rule. The
record refuses a retry after output as well.
"""

from dataclasses import dataclass, replace

from msgspec.structs import replace as amend

from sessions_app.backoff import backoff_seconds
from sessions_app.config.schema import Runner
from sessions_app.lifecycle import Verdict
from sessions_app.values import Failure
from sessions_app.vocabulary import AttemptState, Ending, ErrorKind, Finish, NotRun, PartType
from workers.providers.reply import Reply
from workers.providers.written_calls import is_written_call

MAX_EMPTY_RETRIES = 2
# A server error this many times over is tried once with a summary, where no window is known.
FAULTS_BEFORE_SUSPICION = 3
# The statuses under which servers report an overflow. The first two are errors inside a stream.
_OVERFLOW_STATUSES = (101, 200, 400, 422, 500)
Then = Verdict.Then


@dataclass(frozen=True)
class Situation:
    """What the gate knows of the step, apart from this reply."""

    failures: int = 0
    empty_replies: int = 0
    seconds_failing: float = 0
    turn_has_substance: bool = False
    can_compact: bool = False
    is_compaction: bool = False
    # The request is larger than any that the model has taken, and may be past its window.
    may_be_too_large: bool = False
    window_is_known: bool = False
    # A long prompt that no reply has answered stands before the newest one.
    can_shorten: bool = False
    tool_names: frozenset[str] = frozenset()
    # The default options that the request already went without.
    refused: frozenset[str] = frozenset()
    # Another model that the step could go to, and how long that one's backoff has left to run.
    fallback: str = ""
    fallback_wait: float = 0


def judge(reply: Reply, situation: Situation, runner: Runner) -> Verdict:
    verdict = _on_this_model(reply, situation, runner)
    # A block on safety grounds is an answer, not a fault to get round.
    is_fault = verdict.failure is not None and verdict.failure.kind != ErrorKind.SAFETY
    if situation.fallback and is_fault and not reply.parts and verdict.then != Then.GO_ON:
        return _on_any_model(verdict, situation)
    return verdict


def _on_any_model(verdict: Verdict, situation: Situation) -> Verdict:
    """The step goes to whichever model is ready first, and each keeps its own backoff."""
    rest, wait = verdict.delay if verdict.then == Then.RETRY else None, situation.fallback_wait
    if rest is not None and rest < wait:
        return verdict
    then = Then.RETRY if wait else Then.GO_ON
    return replace(
        verdict, then=then, delay=wait, next_model=situation.fallback, rests_seconds=rest
    )


def _on_this_model(reply: Reply, situation: Situation, runner: Runner) -> Verdict:
    if reply.failure or reply.ending is None:
        failure = reply.failure or Failure(ErrorKind.INCOMPLETE, transient=True)
        if reply.parts:
            return Verdict(AttemptState.INTERRUPTED, Then.END, failure=failure)
        if _may_have_overflowed(failure, reply.exchange.status, situation):
            return _on_suspicion(failure, situation, runner)
        return _before_output(failure, situation, runner)
    if reply.ending == Ending.SAFETY:
        blocked = Failure(ErrorKind.SAFETY, reply.finish_detail or reply.raw_finish or "")
        if situation.is_compaction:
            # A completed compaction would replace the history.
            return replace(_fail(blocked), finish=Finish.SAFETY)
        return Verdict(
            AttemptState.COMPLETED, Then.END, Finish.SAFETY, blocked, withhold=NotRun.BLOCKED
        )
    verdict = _summary(reply, situation) if situation.is_compaction else _reply(reply, situation)
    return verdict or _without_substance(reply, situation, runner)


def _reply(reply: Reply, situation: Situation) -> Verdict | None:
    completed = AttemptState.COMPLETED
    cut_short = reply.ending in (Ending.LENGTH, Ending.CONTEXT_FULL)
    if _says(reply, PartType.REFUSAL):
        return Verdict(completed, Then.END, Finish.REFUSAL, withhold=NotRun.BLOCKED)
    if reply.ending == Ending.BAD_GENERATION:
        return Verdict(completed, Then.GO_ON, withhold=NotRun.MALFORMED)
    if any(part.type == PartType.TOOL for part in reply.parts):
        return Verdict(completed, Then.GO_ON, Finish.LENGTH if cut_short else Finish.TOOL_CALLS)
    if is_written_call(_last_words(reply), situation.tool_names):
        finding = "The model wrote a call as text. Nothing was run, and it was told so."
        return Verdict(completed, Then.GO_ON, ending=Ending.WRITTEN_CALL, finding=finding)
    if reply.ending == Ending.CONTINUE:
        return Verdict(completed, Then.GO_ON)
    if reply.ending == Ending.CONTEXT_FULL and reply.parts:
        return Verdict(completed, Then.GO_ON, Finish.LENGTH)
    if _says(reply, PartType.TEXT) or (situation.turn_has_substance and not cut_short):
        return Verdict(completed, Then.END, Finish.LENGTH if cut_short else Finish.STOP)
    return None


def _summary(reply: Reply, situation: Situation) -> Verdict | None:
    if reply.ending == Ending.BAD_GENERATION or not _says(reply, PartType.TEXT):
        return None
    done = Verdict(AttemptState.COMPLETED, Then.GO_ON, Finish.STOP, withhold=NotRun.BLOCKED)
    if reply.ending == Ending.STOP:
        return done
    if situation.can_compact:
        finding = "This summary was cut short, so it was not used. A shorter one was asked for."
        return replace(done, finish=Finish.LENGTH, finding=finding)
    sentence = "Each summary of the conversation was cut short, so none was used."
    return replace(_fail(Failure(ErrorKind.LIMIT, sentence=sentence)), finish=Finish.LENGTH)


def _without_substance(reply: Reply, situation: Situation, runner: Runner) -> Verdict:
    if reply.ending == Ending.LENGTH:
        sentence = "The model reached its token limit before it wrote an answer."
        return replace(_fail(Failure(ErrorKind.LIMIT, sentence=sentence)), finish=Finish.LENGTH)
    if reply.ending == Ending.CONTEXT_FULL:
        failure = Failure(ErrorKind.CONTEXT_OVERFLOW)
    else:
        failure = Failure(ErrorKind.EMPTY, transient=True)
    return _fail(failure) if reply.parts else _before_output(failure, situation, runner)


def _may_have_overflowed(failure: Failure, status: int | None, situation: Situation) -> bool:
    """Each server has its own words for an overflow, so the request's size is evidence too."""
    if not situation.may_be_too_large or status not in _OVERFLOW_STATUSES or failure.refused_option:
        return False
    if failure.kind == ErrorKind.UNAVAILABLE:
        keeps_failing = situation.failures == FAULTS_BEFORE_SUSPICION and not failure.server_is_busy
        return keeps_failing and not (situation.window_is_known or situation.is_compaction)
    return failure.kind == ErrorKind.INVALID_REQUEST


def _on_suspicion(failure: Failure, situation: Situation, runner: Runner) -> Verdict:
    if situation.can_compact:
        finding = "This request may have been too large, so a summary was asked for."
    elif situation.can_shorten and failure.kind == ErrorKind.INVALID_REQUEST:
        finding = "This request may have been too large, so an earlier prompt was shortened."
    else:
        return _before_output(failure, situation, runner)
    return Verdict(
        AttemptState.FAILED, Then.GO_ON, failure=failure, finding=finding, suspected_overflow=True
    )


def _before_output(failure: Failure, situation: Situation, runner: Runner) -> Verdict:
    if failure.refused_option and failure.refused_option not in situation.refused:
        finding = f"Asked again without “{failure.refused_option}”, which this model does not take."
        return Verdict(AttemptState.FAILED, Then.GO_ON, failure=failure, finding=finding)
    if failure.kind == ErrorKind.CONTEXT_OVERFLOW and situation.can_compact:
        return Verdict(AttemptState.FAILED, Then.GO_ON, failure=failure)
    attempts = situation.failures + 1
    window_left = runner.retry_window_seconds - situation.seconds_failing
    spent = window_left <= 0 or attempts >= (runner.max_attempts or attempts + 1)
    spent |= failure.kind == ErrorKind.EMPTY and situation.empty_replies >= MAX_EMPTY_RETRIES
    if not failure.transient or spent:
        return _fail(failure)
    if failure.retry_after is not None and failure.retry_after > window_left:
        sentence = f"{failure.message.rstrip('.')}, and asks for a longer wait than retries allow."
        return _fail(amend(failure, sentence=sentence))
    # A hint of zero would turn an outage into a flood of requests.
    delay = failure.retry_after or min(backoff_seconds(runner, attempts), window_left)
    return Verdict(AttemptState.FAILED, Then.RETRY, failure=failure, delay=delay)


def _fail(failure: Failure) -> Verdict:
    return Verdict(AttemptState.FAILED, Then.END, failure=failure, withhold=NotRun.BLOCKED)


def _says(reply: Reply, kind: PartType) -> bool:
    return any(part.type == kind and part.text.strip() for part in reply.parts)


def _last_words(reply: Reply) -> str:
    """Its text, or with none its reasoning, where some models leave the call that they meant."""
    kind = PartType.TEXT if _says(reply, PartType.TEXT) else PartType.REASONING
    return "".join(part.text for part in reply.parts if part.type == kind)
