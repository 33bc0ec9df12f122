"""Stores a part when it begins, and a call once its reply has ended."""

import json
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple
from uuid import UUID

from sessions_app import sql, toolsets
from sessions_app.lifecycle.change import Change
from sessions_app.models import Attempt, Part
from sessions_app.text import clip, clip_middle, storable, storable_json
from sessions_app.values import PartDraft
from sessions_app.vocabulary import EventType, NotRun, PartType, ToolState

MAX_RAW_ARGUMENT_CHARACTERS = 16_000
MAX_CALLS_PER_REPLY = 256
_DRAFTED = ["name", "effect", "call_id", "arguments", "raw_arguments", "argument_bytes", "replay"]


class _Unrun(NamedTuple):
    reason: NotRun
    summary: str = ""
    explanation: str = ""


_TOO_MANY = _Unrun(
    NotRun.BLOCKED,
    f"at most {MAX_CALLS_PER_REPLY} calls run from one reply",
    "Ask for it again in a later step.",
)


def close_calls(
    change: Change, calls: Sequence[tuple[Part, PartDraft]], withhold: NotRun | None
) -> None:
    """In a few statements however many there are, since other writers wait meanwhile."""
    unrun: dict[_Unrun, list[Part]] = defaultdict(list)
    for number, (call, draft) in enumerate(calls, 1):
        _fill(call, draft)
        unusable = NotRun.MALFORMED if draft.input is None else None
        if reason := withhold or draft.not_run or unusable:
            explanation = storable(draft.explanation) if reason == draft.not_run else ""
            unrun[_Unrun(reason, explanation=explanation)].append(call)
        elif number > MAX_CALLS_PER_REPLY:
            unrun[_TOO_MANY].append(call)
    sql.insert([call for call, _ in calls], sql.overwriting("id", _DRAFTED))
    for why, alike in unrun.items():
        change.move_calls(alike, ToolState.NOT_RUN, **why._asdict())


def _fill(call: Part, draft: PartDraft) -> None:
    call.name = clip(storable(draft.name), 200)
    call.effect = toolsets.effect_of(draft.name)
    call.call_id = storable(draft.call_id)[:500]
    call.arguments = "" if draft.input is None else json.dumps(draft.input)
    call.raw_arguments = storable(clip_middle(draft.raw_input, MAX_RAW_ARGUMENT_CHARACTERS))
    call.argument_bytes = draft.input_bytes
    call.replay = storable_json(draft.replay)


def create_parts(
    change: Change, attempt: Attempt, drafts: Sequence[tuple[UUID, PartDraft]]
) -> list[Part]:
    parts = [
        Part(
            id=part_id,
            session_id=attempt.session_id,
            attempt=attempt,
            index=draft.index,
            type=draft.type,
            name=clip(storable(draft.name), 200),
            effect=toolsets.effect_of(draft.name) if draft.type == PartType.TOOL else "",
            state=ToolState.PENDING if draft.type == PartType.TOOL else "",
            created_at=change.now,
        )
        for part_id, draft in drafts
    ]
    sql.insert(parts)
    session = change.session(attempt.session_id)
    for part in parts:
        facts = {"part_type": part.type, "name": part.name or None}
        change.emit(session, EventType.PART_STARTED, part, **facts)
    return parts
