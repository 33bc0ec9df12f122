"""Turnwatch's own steps: preparing a clone and `setup` before the model, and the check after it.

Each is an attempt that asks no model and holds one call. From there on the call takes the path of
the model's calls, so it is approved, confined, streamed, snapshotted and cut off as they are.
"""

import json
from typing import Any

from sessions_app import told
from sessions_app.lifecycle.change import Change
from sessions_app.lifecycle.settling import complete, has_waiting_notes, settle
from sessions_app.models import Attempt, Part, Session, Turn
from sessions_app.review import cloning
from sessions_app.text import clip
from sessions_app.tools import shell
from sessions_app.values import Failure
from sessions_app.vocabulary import (
    AttemptState,
    CheckState,
    Effect,
    ErrorKind,
    EventType,
    PartType,
    Purpose,
    ToolState,
    TurnState,
)

COMMAND_SECONDS = 3600
MAX_CAUSE_CHARACTERS = 1000


def next_calls(change: Change, session: Session, turn: Turn) -> list[Part]:
    """For a turn with no open call. With none, ask the model, unless this has ended the turn."""
    if session.parent_id:
        return []
    if turn.step == 1 and (call := _unfinished_preparation(change, session, turn)):
        return [call]
    if turn.is_open and has_check(session) and (call := _after_a_check(change, session, turn)):
        return [call]
    return []


def has_check(session: Session) -> bool:
    return bool(session.check_command) and session.parent_id is None


def add_check(change: Change, turn: Turn) -> Part:
    return _add_command(change, turn, Purpose.CHECK, change.root.check_command)


def _unfinished_preparation(change: Change, session: Session, turn: Turn) -> Part | None:
    """Each turn tries what has not yet succeeded, once, and goes no further without it."""
    needed = [Purpose.PREPARE] if cloning.is_needed(session) else []
    needed += [Purpose.SETUP] if session.setup else []
    for purpose in needed:
        tries = Part.objects.filter(attempt__session=session, attempt__purpose=purpose)
        last = tries.select_related("attempt").order_by("attempt__position").last()
        if last and last.state == ToolState.COMPLETED:
            continue
        if last and last.attempt.turn_id == turn.pk:
            settle(change, turn, TurnState.FAILED, _why_nothing_runs(last))
            return None
        if purpose == Purpose.SETUP:
            return _add_command(change, turn, purpose, session.setup)
        # It only reads the repository, so it needs no approval and is safe to repeat.
        return _add(change, turn, purpose, str(purpose), Effect.READS, {"path": session.repository})
    return None


def _why_nothing_runs(call: Part) -> Failure:
    if call.attempt.purpose == Purpose.PREPARE:
        sentence = f"{call.output} Nothing was run."
    elif call.state == ToolState.NOT_RUN:
        sentence = f"The model was not asked, since setup was not run: {told.why_not_run(call)}."
    else:
        sentence = f"The model was not asked, since setup failed ({call.summary}): {call.subject}"
    return Failure(ErrorKind.SETUP, sentence=clip(sentence, MAX_CAUSE_CHARACTERS))


def _after_a_check(change: Change, session: Session, turn: Turn) -> Part | None:
    last, *before = [*session.attempts.order_by("-position")[:2], None]
    if last is None or last.purpose != Purpose.CHECK or has_waiting_notes(turn):
        return None
    call = last.parts.get()
    chain = _with_those_it_resumes(turn)
    if last.turn_id != turn.pk:
        return add_check(change, turn) if _takes_up(call, chain) else None
    if call.state == ToolState.FAILED and _failed_checks(chain) <= session.check_retries:
        return None
    # A check that formats or fills a cache changes the files once, and then leaves them alone.
    outdid_itself = call.state == ToolState.COMPLETED and session.check_state == CheckState.STALE
    if outdid_itself and not (before[0] and before[0].is_own and before[0].turn_id == turn.pk):
        return add_check(change, turn)
    replies = session.attempts.filter(purpose=Purpose.REPLY).order_by("-position")
    complete(change, turn, Part.objects.filter(attempt=replies.first()))
    return None


def _with_those_it_resumes(turn: Turn) -> list[Turn]:
    chain = [turn]
    while cut := chain[-1].resumes:
        chain.append(cut)
    return chain


def _takes_up(check: Part, chain: list[Turn]) -> bool:
    """Whether the turn resumes one that was cut at this check, with nothing new for the model."""
    for turn in chain:
        if turn.pk == check.attempt.turn_id:
            return check.state != ToolState.FAILED
        if turn.prompt:
            break
    return False


def _failed_checks(chain: list[Turn]) -> int:
    checks = Part.objects.filter(attempt__turn__in=chain, attempt__purpose=Purpose.CHECK)
    return checks.filter(state=ToolState.FAILED).count()


def _add_command(change: Change, turn: Turn, purpose: Purpose, command: str) -> Part:
    arguments = {"command": command, "timeout_seconds": COMMAND_SECONDS}
    return _add(change, turn, purpose, shell.TOOL.name, shell.TOOL.effect, arguments)


def _add(
    change: Change, turn: Turn, purpose: Purpose, name: str, effect: Effect, input: dict[str, Any]
) -> Part:
    session = change.session(turn.session_id)
    attempt = Attempt.objects.create(
        session=session,
        turn=turn,
        position=session.last_seq + 1,
        step=0,
        number=turn.attempts.filter(purpose=purpose).count() + 1,
        purpose=purpose,
        started_at=change.now,
    )
    change.tell_of_start(attempt)
    arguments = json.dumps(input)
    call = Part.objects.create(
        session=session,
        attempt=attempt,
        index=0,
        type=PartType.TOOL,
        name=name,
        effect=effect,
        arguments=arguments,
        argument_bytes=len(arguments),
        state=ToolState.PENDING,
        created_at=change.now,
    )
    change.emit(session, EventType.PART_STARTED, call, part_type=call.type, name=name)
    change.move(attempt, AttemptState.COMPLETED)
    return call
