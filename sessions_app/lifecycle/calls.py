"""Stores a part when it begins, and a call once its reply has ended."""

import json
from uuid import UUID

from sessions_app.lifecycle.change import Change
from sessions_app.models import Attempt, Part
from sessions_app.text import clip, clip_middle, storable, storable_json
from sessions_app.values import PartDraft
from sessions_app.vocabulary import NotRun, PartType, ToolState

MAX_RAW_ARGUMENT_CHARACTERS = 16_000


def close_call(change: Change, call: Part, draft: PartDraft, withhold: NotRun | None) -> None:
    change.update(
        call,
        name=clip(storable(draft.name), 200),
        call_id=storable(draft.call_id)[:500],
        arguments="" if draft.input is None else json.dumps(draft.input),
        raw_arguments=storable(clip_middle(draft.raw_input, MAX_RAW_ARGUMENT_CHARACTERS)),
        argument_bytes=draft.input_bytes,
        replay=storable_json(draft.replay),
    )
    unusable = NotRun.MALFORMED if draft.input is None else None
    if reason := withhold or draft.not_run or unusable:
        explanation = storable(draft.explanation) if reason == draft.not_run else ""
        change.move(call, ToolState.NOT_RUN, reason=reason, explanation=explanation)


def create_part(change: Change, attempt: Attempt, part_id: UUID, draft: PartDraft) -> Part:
    part = Part.objects.create(
        id=part_id,
        session_id=attempt.session_id,
        attempt=attempt,
        index=draft.index,
        type=draft.type,
        name=clip(storable(draft.name), 200),
        state=ToolState.PENDING if draft.type == PartType.TOOL else "",
        created_at=change.now,
    )
    change.emit(
        change.session(attempt.session_id),
        "part.started",
        part,
        part_type=part.type,
        name=part.name or None,
    )
    return part
