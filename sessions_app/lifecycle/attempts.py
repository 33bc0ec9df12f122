"""The life of one request: its start, what streams in, and its end."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from enum import Enum, auto
from typing import Any
from uuid import UUID

from django.db import transaction
from django.utils import timezone
from msgspec import to_builtins

from sessions_app import captures, search, sql
from sessions_app.lifecycle import own_steps, queueing, validation
from sessions_app.lifecycle.calls import close_calls, create_parts
from sessions_app.lifecycle.change import Change
from sessions_app.lifecycle.leases import Lease, holding, lock_held, next_expiry
from sessions_app.lifecycle.parts import drop_chunks
from sessions_app.lifecycle.settling import complete, error_fields, has_waiting_notes, settle
from sessions_app.lifecycle.totals import roll_up, unreported_usd
from sessions_app.models import Attempt, Chunk, Note, Part, Session, Turn
from sessions_app.text import clip, storable, storable_json
from sessions_app.transitions import IllegalTransition
from sessions_app.values import Exchange, Failure, PartDraft, Usage
from sessions_app.vocabulary import (
    AttemptState,
    NotRun,
    PartType,
    Purpose,
    TurnState,
    WaitingFor,
)

MAX_FINDINGS = 20
MAX_FINDING_CHARACTERS = 500


@dataclass(frozen=True)
class Asking:
    origin: str
    purpose: Purpose = Purpose.REPLY
    summarizes_before: int | None = None
    # The waiting notes that the request carries.
    note_ids: Sequence[UUID] = ()
    request_tokens: int | None = None


@dataclass(frozen=True)
class Checkpoint:
    lease: Lease
    # Each is a part, an offset in it, and the text from there.
    chunks: Sequence[tuple[UUID, int, str]]


@dataclass(frozen=True)
class Outcome:
    """What came back, before anyone has judged it."""

    parts: Sequence[tuple[UUID, PartDraft]] = ()
    usage: Usage | None = None
    cost_usd: float | None = None
    context_tokens: int | None = None
    ending: str = ""
    raw_finish: str = ""
    finish_detail: str = ""
    carry: dict[str, Any] = field(default_factory=dict)
    socket_failed: bool = False
    exchange: Exchange | None = None
    cost_is_lower_bound: bool = False
    findings: Sequence[str] = ()
    # Of the request's body, where the worker has them already.
    digests: Sequence[str] | None = None


@dataclass(frozen=True)
class Verdict:
    """What the gate made of an outcome."""

    class Then(Enum):
        GO_ON = auto()
        RETRY = auto()
        END = auto()

    state: AttemptState
    then: Then
    finish: str = ""
    failure: Failure | None = None
    delay: float = 0
    # Set where no call of this attempt may run, however whole it is.
    withhold: NotRun | None = None
    # Set where the reply means something else than its terminal said.
    ending: str = ""
    finding: str = ""
    suspected_overflow: bool = False
    # Where the step goes to another model: which, and when this one may be asked again, if ever.
    next_model: str = ""
    rests_seconds: float | None = None


def start_attempt(lease: Lease, asking: Asking) -> Attempt:
    with holding(lease) as (change, turn):
        session = change.session(turn.session_id)
        attempt = Attempt(
            session=session,
            turn=turn,
            position=session.last_seq + 1,
            step=turn.step,
            number=_tries_so_far(turn) + 1,
            purpose=asking.purpose,
            summarizes_before=asking.summarizes_before,
            provider=turn.model.partition("/")[0],
            model=turn.model,
            variant=turn.variant,
            fallback_for=_stands_in_for(session, turn),
            origin=asking.origin,
            request_tokens=asking.request_tokens,
            started_at=change.now,
        )
        sql.insert([attempt])
        change.tell_of_start(attempt)
        if asking.note_ids:
            Note.objects.filter(pk__in=asking.note_ids).update(attempt=attempt)
        return attempt


def _tries_so_far(turn: Turn) -> int:
    """At the step that is asked next. The session's last request tells, however many it has."""
    last = "WHERE session_id = %s AND step > 0 ORDER BY position DESC LIMIT 1"
    found = sql.values(Attempt, ("turn_id", "step", "number"), last, turn.session_id)
    return sum(number for turn_id, step, number in found if (turn_id, step) == (turn.pk, turn.step))


def _stands_in_for(session: Session, turn: Turn) -> str:
    return session.model if session.fallback_models and turn.model != session.model else ""


def start_part(lease: Lease, attempt: Attempt, part_id: UUID, draft: PartDraft) -> None:
    start_parts(lease, attempt, [(part_id, draft)])


def start_parts(lease: Lease, attempt: Attempt, drafts: Sequence[tuple[UUID, PartDraft]]) -> None:
    """An attempt that has ended has all its parts, so for that this does nothing."""
    with holding(lease, even_if_stopped=True) as (change, _):
        if sql.values(Attempt, ("id",), "WHERE id = %s AND ended_at IS NULL", attempt.pk):
            create_parts(change, attempt, drafts)


def store_capture(lease: Lease, attempt: Attempt, exchange: Exchange) -> None:
    """Keep the traffic so far, for an attempt that may never reach `end_attempt`."""
    with holding(lease, even_if_stopped=True):
        captures.store(attempt, exchange)


@transaction.atomic
def checkpoint(checkpoints: Sequence[Checkpoint]) -> set[UUID]:
    """Store what many turns have streamed, and that they made progress. Returns those it took."""
    held = lock_held([point.lease for point in checkpoints])
    chunks = [
        chunk for point in checkpoints if point.lease.turn_id in held for chunk in point.chunks
    ]
    sql.insert_values(Chunk, ("part_id", "offset", "text"), chunks)
    # The heartbeat passes over rows that are locked, as these are now, so they are renewed here.
    sql.update(Turn, held, progress_at=timezone.now(), lease_expires_at=next_expiry())
    return held


def end_attempt(lease: Lease, attempt_id: UUID, outcome: Outcome, verdict: Verdict) -> bool:
    """Returns whether the worker still holds the turn."""
    with holding(lease) as (change, turn):
        attempt = sql.get(Attempt, attempt_id)
        completed = verdict.state == AttemptState.COMPLETED
        is_reply = attempt.purpose == Purpose.REPLY
        change.update(turn, progress_at=change.now, step=turn.step + (completed and is_reply))
        withhold = verdict.withhold if completed else verdict.withhold or NotRun.STREAM_DROPPED
        parts = _close_parts(change, attempt, outcome, withhold)
        if parts and not completed and verdict.then != Verdict.Then.END:
            raise IllegalTransition("An attempt that had output is never sent again.")
        _settle_attempt(change, attempt, parts, outcome, verdict)

        if verdict.next_model:
            session = change.session(turn.session_id)
            model, variant = validation.model_after(session, verdict.next_model)
            change.update(turn, model=model, variant=variant)
        if verdict.then == Verdict.Then.RETRY:
            queueing.park(change, turn, WaitingFor.RETRY, verdict.delay)
        elif verdict.then == Verdict.Then.END:
            _end_turn(change, turn, parts, verdict)
            return turn.is_open
        return verdict.then == Verdict.Then.GO_ON


def _end_turn(change: Change, turn: Turn, parts: list[Part], verdict: Verdict) -> None:
    """The turn stays open if the model has a note to read, or the check has yet to run."""
    if verdict.state == AttemptState.INTERRUPTED:
        settle(change, turn, TurnState.INTERRUPTED, verdict.failure)
    elif verdict.failure:
        settle(change, turn, TurnState.FAILED, verdict.failure)
    elif has_waiting_notes(turn):
        return
    elif own_steps.has_check(change.session(turn.session_id)):
        own_steps.add_check(change, turn)
    else:
        complete(change, turn, parts)


def _settle_attempt(
    change: Change, attempt: Attempt, parts: list[Part], outcome: Outcome, verdict: Verdict
) -> None:
    exchange, rest = outcome.exchange or Exchange(), verdict.rests_seconds
    change.move(
        attempt,
        verdict.state,
        finish=verdict.finish,
        ending=verdict.ending or outcome.ending,
        findings=_findings(outcome, verdict),
        raw_finish=clip(storable(outcome.raw_finish), 200),
        finish_detail=clip(storable(outcome.finish_detail), 2000),
        carry=storable_json(outcome.carry),
        fallbacks=exchange.fallbacks,
        usage=to_builtins(outcome.usage),
        cost_usd=outcome.cost_usd,
        estimated_usd=_estimate(attempt, parts, outcome),
        context_tokens=outcome.context_tokens,
        token_limit=verdict.failure.token_limit if verdict.failure else None,
        refused_option=verdict.failure.refused_option if verdict.failure else "",
        suspected_overflow=verdict.suspected_overflow,
        retry_at=None if rest is None else change.now + timedelta(seconds=rest),
        first_output_seconds=exchange.first_output_seconds,
        **error_fields(None if verdict.state == AttemptState.COMPLETED else verdict.failure),
    )
    roll_up(change, attempt)
    session = change.session(attempt.session_id)
    if outcome.socket_failed:
        session.socket_failures += 1
    elif outcome.ending and exchange.transport == "websocket":
        session.socket_failures = 0
    if outcome.exchange:
        captures.store(attempt, outcome.exchange, outcome.digests)


def _findings(outcome: Outcome, verdict: Verdict) -> list[str]:
    of_parts = (finding for _, part in outcome.parts for finding in part.findings)
    distinct = dict.fromkeys(filter(None, [verdict.finding, *outcome.findings, *of_parts]))
    found = [storable(clip(finding, MAX_FINDING_CHARACTERS)) for finding in distinct]
    if (more := len(found) - MAX_FINDINGS) > 0:
        found[MAX_FINDINGS:] = [f"{more:,} more slips were put right. The capture has the reply."]
    return found


def _estimate(attempt: Attempt, parts: list[Part], outcome: Outcome) -> float | None:
    if outcome.ending and outcome.cost_usd is not None:
        return 0.0 if outcome.cost_is_lower_bound else None
    if not (parts or outcome.usage or outcome.ending):
        return None
    return unreported_usd(attempt, parts, outcome.usage, outcome.cost_usd)


def _close_parts(
    change: Change, attempt: Attempt, outcome: Outcome, withhold: NotRun | None
) -> list[Part]:
    stored = {part.pk: part for part in sql.fetch(Part, "WHERE attempt_id = %s", attempt.pk)}
    for part in stored.values():
        part.attempt = attempt
    drop_chunks([part for part in stored.values() if part.type != PartType.TOOL])
    missing = [(part_id, draft) for part_id, draft in outcome.parts if part_id not in stored]
    stored |= {part.pk: part for part in create_parts(change, attempt, missing)}
    calls = []
    for part_id, draft in outcome.parts:
        part = stored[part_id]
        if draft.type == PartType.TOOL:
            calls.append((part, draft))
        else:
            change.update(
                part,
                text=storable(draft.text),
                replay=storable_json(draft.replay),
                ended_at=change.now,
            )
    close_calls(change, calls, withhold)
    search.index_parts(stored.values())
    return list(stored.values())
