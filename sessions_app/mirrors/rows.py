"""Judged turns as rows. Ids follow from the source's own, so links survive every rewrite."""

import hashlib
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from typing import Any
from uuid import UUID, uuid5

import msgspec

from sessions_app import tools
from sessions_app.lifecycle.settling import error_fields
from sessions_app.mirrors import sources
from sessions_app.mirrors.judged import JudgedAttempt, JudgedPart, JudgedTurn
from sessions_app.models import Attempt, Part
from sessions_app.text import clip
from sessions_app.values import Failure
from sessions_app.vocabulary import PartType, TurnState

_NAMESPACE = UUID("6f70656e-636f-4465-8d69-72726f727321")
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_NO_ERROR = dict.fromkeys(["error_kind", "error_message", "error_cause", "error_quote"], "")


def session_id(external_id: str, created: int, source: str = sources.DEFAULT) -> UUID:
    """It leads with its time, as native ids do, so that sessions still sort by age."""
    name = external_id if source == sources.DEFAULT else f"{source} {external_id}"
    return UUID(int=created << 80 | 8 << 76 | uuid5(_NAMESPACE, name).int % (1 << 76))


def row_id(session: UUID, kind: str, key: str) -> UUID:
    return uuid5(session, f"{kind} {key}")


def moment(milliseconds: int) -> datetime:
    return _EPOCH + timedelta(milliseconds=milliseconds)


def digest(attempt: JudgedAttempt) -> str:
    return hashlib.blake2b(msgspec.msgpack.encode(attempt), digest_size=12).hexdigest()


def turn_fields(turn: JudgedTurn, position: int | None, resumes: UUID | None) -> dict[str, Any]:
    last = turn.attempts[-1] if turn.attempts else None
    return {
        "position": position,
        "trigger": str(turn.trigger),
        "prompt": turn.prompt,
        "model": clip(last.model, 300) if last else "",
        "variant": clip(last.variant, 100) if last else "",
        "resumes_id": resumes,
        "state": str(turn.state),
        "waiting_for": str(turn.waiting_for),
        "step": last.step if last else 1,
        "answered": turn.answered,
        "wake_at": _optional(turn.wake_at),
        "created_at": moment(turn.created_at),
        "started_at": None if turn.state == TurnState.QUEUED else moment(turn.created_at),
        "ended_at": _optional(turn.ended_at),
        **_error_fields(turn.failure),
    }


def attempt_row(session: UUID, turn: UUID, attempt: JudgedAttempt, position: int) -> Attempt:
    return Attempt(**attempt_fields(session, turn, attempt, position))


def part_row(attempt: Attempt, index: int, part: JudgedPart) -> Part:
    row = Part(**_part_fields(vars(attempt), index, part))
    row.attempt = attempt
    return row


def distinct_parts(attempt: JudgedAttempt) -> Iterable[JudgedPart]:
    return {part.key: part for part in attempt.parts}.values()


def fields_of_parts(fields: dict[str, Any], attempt: JudgedAttempt) -> list[dict[str, Any]]:
    """`fields` are the attempt's."""
    return [_part_fields(fields, *each) for each in enumerate(distinct_parts(attempt))]


def attempt_fields(
    session: UUID, turn: UUID, attempt: JudgedAttempt, position: int
) -> dict[str, Any]:
    return dict(
        id=row_id(session, "attempt", attempt.key),
        session_id=session,
        turn_id=turn,
        position=position,
        step=attempt.step,
        number=attempt.number,
        purpose=str(attempt.purpose),
        provider=clip(attempt.model.partition("/")[0], 100),
        model=clip(attempt.model, 300),
        variant=clip(attempt.variant, 100),
        state=str(attempt.state),
        finish=str(attempt.finish),
        raw_finish=clip(attempt.raw_finish, 200),
        carry={"digest": digest(attempt)},
        findings=attempt.findings,
        usage=msgspec.to_builtins(attempt.usage),
        cost_usd=attempt.cost_usd,
        started_at=moment(attempt.started_at),
        ended_at=_optional(attempt.ended_at),
        **_error_fields(attempt.failure),
    )


def _part_fields(attempt: dict[str, Any], index: int, part: JudgedPart) -> dict[str, Any]:
    links = {"child": part.child, "permission": part.permission}
    return {
        "id": row_id(attempt["id"], "part", part.key),
        "session_id": attempt["session_id"],
        "attempt_id": attempt["id"],
        "index": index,
        "type": str(part.type),
        "text": part.text,
        "replay": {name: value for name, value in links.items() if value},
        "name": clip(part.name, 200),
        "effect": str(part.effect or tools.effect_of(part.name))
        if part.type == PartType.TOOL
        else "",
        "call_id": clip(part.call_id, 500),
        "arguments": part.arguments,
        "argument_bytes": len(part.arguments),
        "state": str(part.state),
        "reason": str(part.reason),
        "summary": part.summary,
        "output": part.output,
        "diff": part.diff,
        "exit_code": part.exit_code,
        "created_at": attempt["started_at"],
        "started_at": _optional(part.started_at),
        "ended_at": _optional(part.ended_at),
    }


def _optional(milliseconds: int | None) -> datetime | None:
    return None if milliseconds is None else moment(milliseconds)


def _error_fields(failure: Failure | None) -> dict[str, Any]:
    return _NO_ERROR | error_fields(failure)
