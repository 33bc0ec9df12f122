"""How a turn ends, and all that follows from its end in the same transaction."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any
from uuid import UUID

from django.conf import settings
from msgspec.structs import replace

from sessions_app import search, sentences, tools
from sessions_app.backoff import backoff_seconds
from sessions_app.lifecycle import checking, delivery, queueing
from sessions_app.lifecycle.change import Change
from sessions_app.lifecycle.parts import cut_parts, open_parts
from sessions_app.lifecycle.totals import roll_up, unreported_usd
from sessions_app.models import Attempt, Note, Part, Session, Turn
from sessions_app.text import clip, storable
from sessions_app.values import Failure
from sessions_app.vocabulary import (
    ErrorKind,
    Finish,
    NotRun,
    OnInterrupt,
    PartType,
    Purpose,
    ToolState,
    TurnState,
)

MAX_CAUSE_CHARACTERS = 4000
MAX_QUOTE_CHARACTERS = 500
MAX_SUBJECT_CHARACTERS = 200


def error_fields(failure: Failure | None) -> dict[str, Any]:
    if failure is None:
        return {}
    cause = storable(clip(failure.cause, MAX_CAUSE_CHARACTERS))
    return {
        "error_kind": failure.kind,
        "error_message": storable(failure.message),
        "error_cause": cause,
        "error_quote": storable(clip(failure.quote, MAX_QUOTE_CHARACTERS)),
    }


def settle(
    change: Change,
    turn: Turn,
    state: TurnState,
    failure: Failure | None = None,
    answered: bool = False,
) -> None:
    """End the session's current turn, which has nothing open."""
    _close(change, turn, state, failure, answered)
    _follow_up(change, turn, failure)


def complete(change: Change, turn: Turn, last_reply: Iterable[Part]) -> None:
    answered = _speaks(last_reply) or _answered_a_step_earlier(turn)
    settle(change, turn, TurnState.COMPLETED, answered=answered)


def has_waiting_notes(turn: Turn) -> bool:
    return Note.objects.filter(session=turn.session_id, attempt=None).exists()


def _speaks(parts: Iterable[Part]) -> bool:
    return any(p.type in (PartType.TEXT, PartType.REFUSAL) and p.text.strip() for p in parts)


def _answered_a_step_earlier(turn: Turn) -> bool:
    """It had answered, and a note or a failed check made it go on."""
    # The step has moved past the last reply, so the one before that is two back.
    earlier = Attempt.objects.filter(turn=turn, step=turn.step - 2, purpose=Purpose.REPLY)
    return _speaks(Part.objects.filter(attempt__in=earlier.filter(finish=Finish.STOP)))


def _close(
    change: Change, turn: Turn, state: TurnState, failure: Failure | None, answered: bool = False
) -> None:
    fields = {"waiting_for": "", "wake_at": None, "answered": answered, **queueing.RELEASED}
    change.move(turn, state, **fields, **error_fields(failure))
    search.index_failures([turn])


def _follow_up(change: Change, turn: Turn, failure: Failure | None) -> None:
    session, state = change.session(turn.session_id), turn.state
    # Stop empties the queue, so whatever is in it now was sent afterwards.
    if state in (TurnState.COMPLETED, TurnState.CANCELLED):
        queueing.promote_next(change, session)
    elif state == TurnState.ABORTED or (
        state == TurnState.INTERRUPTED and failure and failure.transient
    ):
        _resume_if_safe(change, session, turn)
    if session.parent_id:
        parent = change.session(session.parent_id)
        if turn.answered:
            delivery.deliver(change, parent, session, turn)
        delivery.review_calls(change, parent)


def cut(
    change: Change,
    turn: Turn,
    failure: Failure,
    streamed: Mapping[UUID, str] | None = None,
    ended_at: datetime | None = None,
) -> None:
    """End the current turn wherever it is.

    `streamed` is text newer than the last checkpoint. `ended_at` is when the work was last known
    to be alive, if that is not now.
    """
    if turn.stop_requested:
        failure = Failure(ErrorKind.CANCELLED)
        change.actor = turn.stopped_by
    # First, since it takes the row that a checkpoint must hold in order to add text.
    change.update(turn, fence=turn.fence + 1)

    parts = open_parts(turn)
    attempts = list(Attempt.objects.filter(turn=turn, ended_at=None))
    state = _state_after(failure, had_output=bool(parts))
    not_run = NotRun.CANCELLED if state == TurnState.CANCELLED else NotRun.ABORTED
    own_parts = [part for part in parts if not part.child_id]
    failure = _with_its_place(failure, own_parts, in_reply=bool(attempts))
    if any(part.state == ToolState.RUNNING and part.may_change for part in own_parts):
        checking.files_changed(change)
    with change.ending_at(ended_at):
        for call in (part for part in parts if part.child_id):
            delivery.settle_call(change, call)
        cut_parts(change, own_parts, not_run, failure.kind, streamed or {})
        for attempt in attempts:
            estimate = unreported_usd(attempt, own_parts)
            change.move(attempt, state, estimated_usd=estimate, **error_fields(failure))
            roll_up(change, attempt)
        _close(change, turn, state, failure)
    _follow_up(change, turn, failure)


def _with_its_place(failure: Failure, parts: list[Part], in_reply: bool) -> Failure:
    """Says what was under way, in the one sentence that rows, banners and webhooks all show."""
    loss = sentences.LOSSES.get(failure.kind)
    if loss is None or failure.sentence or in_reply:
        return failure
    if call := next((part for part in parts if part.state == ToolState.RUNNING), None):
        what = call.subject if tools.is_command(call.name) else f"{call.name} {call.subject}"
        what = clip(" ".join(what.split()), MAX_SUBJECT_CHARACTERS)
        return replace(failure, sentence=f"{loss} while this was running: {what}")
    if failure.kind == ErrorKind.UNFINISHED:
        return failure
    return replace(failure, sentence=f"{loss} between two steps.")


def _state_after(failure: Failure, had_output: bool) -> TurnState:
    if failure.kind == ErrorKind.CANCELLED:
        return TurnState.CANCELLED
    if failure.kind in (ErrorKind.RESTART, ErrorKind.WORKER_LOST, ErrorKind.UNFINISHED):
        return TurnState.ABORTED
    return TurnState.INTERRUPTED if had_output else TurnState.FAILED


def _resume_if_safe(change: Change, session: Session, turn: Turn) -> None:
    if session.on_interrupt != OnInterrupt.RESUME:
        return
    calls = Part.objects.filter(attempt__turn=turn, state=ToolState.INTERRUPTED)
    in_doubt = list(calls.only("effect"))
    # A step whose call was cut off is not progress, or a call that kills its worker would loop.
    steps_done = turn.step - 1 - bool(in_doubt)
    in_a_row = 1 if steps_done > 0 else turn.auto_resumes + 1
    runner = settings.TURNWATCH.runner
    if in_a_row <= runner.max_resumes and not any(call.may_change for call in in_doubt):
        delay = backoff_seconds(runner, in_a_row)
        queueing.resume_turn(
            change,
            session,
            turn,
            delay,
            auto_resumes=in_a_row,
            model=turn.model,
            variant=turn.variant,
        )
