"""The text and the calls of an attempt."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Self
from uuid import UUID

from sessions_app import outputs, told, tools
from sessions_app.files.values import FileChange
from sessions_app.models import Part
from sessions_app.timeline.views.errors import END_UNKNOWN
from sessions_app.tools.output import KEPT_END, KEPT_START
from sessions_app.vocabulary import Effect, PartType, ToolState


@dataclass
class TextView:
    """Text, reasoning, a refusal, or (type `other`) something that a mirror's source stored."""

    id: UUID
    type: str
    text: str
    name: str | None
    open: bool


@dataclass
class ChangeView:
    path: str
    status: str
    # Lines. Null for a binary file, and for one whose content is not kept.
    added: int | None
    removed: int | None

    @classmethod
    def of(cls, change: FileChange) -> Self:
        return cls(change.path, change.status, change.added, change.removed)


@dataclass
class ToolView:
    id: UUID
    type: str
    name: str
    state: str
    reason: str | None
    # For `not_run`, the words after "Not run: "; else a result such as "exit 2", or a drop's cause.
    summary: str
    input: dict[str, Any] | None
    input_bytes: int
    output: str | None
    # Exactly what the model was given as this call's result; null if it is given none.
    told: str | None
    diff: str | None
    exit_code: int | None
    answered_by: str | None
    child_id: UUID | None
    started_at: datetime | None
    ended_at: datetime | None
    # "reads", "changes" or "delegates". What is not known counts as changing.
    effect: str = Effect.CHANGES
    # Of all that it printed. If `output_is_whole` is false, `/tool-calls/{id}/output` has more.
    output_lines: int = 0
    output_is_whole: bool = True
    # Whether even that route lacks some of it, since it was larger than is kept.
    output_has_gap: bool = False
    # What the person who denied it wrote.
    denial_reason: str | None = None
    # What the sandbox's proxy refused to reach.
    blocked_hosts: list[str] = field(default_factory=list)
    # Null until it has ended, and where they are unknown. `files_changed` also counts the unlisted.
    changes: list[ChangeView] | None = None
    changes_unknown: str | None = None
    files_changed: int | None = None
    # What else was at work in the folder, and may have made some of those changes.
    alongside: list[str] = field(default_factory=list)
    # The first files that had changed outside any call when this one began.
    changed_before: list[str] = field(default_factory=list)
    reverted_by: str | None = None
    reverted_at: datetime | None = None

    @property
    def ran_longer(self) -> bool:
        return self.reason in END_UNKNOWN


def part_view(part: Part, streamed: str) -> TextView | ToolView:
    is_open = part.ended_at is None
    if part.type != PartType.TOOL:
        text = part.text + streamed if is_open else part.text
        return TextView(part.pk, part.type, text, part.name or None, is_open)
    output = part.output + streamed if is_open else part.output
    files, changes = part.call_files, part.changes
    return ToolView(
        id=part.pk,
        type=part.type,
        name=part.name,
        state=part.state,
        reason=part.reason or None,
        summary=told.why_not_run(part) if part.state == ToolState.NOT_RUN else part.summary,
        input=part.input,
        input_bytes=part.argument_bytes,
        output=output if part.started_at else None,
        told=None if is_open else told.call_result(part),
        diff=part.diff or None,
        exit_code=part.exit_code,
        answered_by=part.answered_by or None,
        child_id=part.child_id,
        started_at=part.started_at,
        ended_at=part.ended_at,
        effect=part.effect or tools.effect_of(part.name),
        output_lines=outputs.lines(part),
        output_is_whole=not part.output_bytes,
        output_has_gap=part.output_bytes > KEPT_START + KEPT_END,
        denial_reason=part.denial_reason or None,
        blocked_hosts=part.blocked_hosts,
        changes=None if changes is None else [ChangeView.of(change) for change in changes],
        changes_unknown=part.changes_unknown or None,
        files_changed=None if changes is None else files.count,
        alongside=[str(other) for other in files.alongside],
        changed_before=[change.path for change in files.outside],
        reverted_by=files.reverted_by or None,
        reverted_at=files.reverted_at,
    )
