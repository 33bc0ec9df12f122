"""The export file. Later releases must read it: add fields with defaults, and rename none.

A field has the name of the column that it fills. Those of the first release are written out, so
that they cannot drift with the models. `rows_of` adds each later column that is plain; one that
is JSON or a link is declared here, or left out. Workers, leases and wake times are left out,
since they mean nothing on another installation.
"""

from enum import StrEnum
from typing import Annotated, Any, Literal
from uuid import UUID

from msgspec import Meta, Struct

from sessions_app import models
from sessions_app.archive.columns import Amount, BigCount, Count, Time, rows_of
from sessions_app.files.values import CallFiles, FileChange, TreeId
from sessions_app.grants import Grant
from sessions_app.instructions.briefing import Briefing
from sessions_app.models.snapshots import Snapshots
from sessions_app.vocabulary import (
    Approvals,
    AttemptState,
    ErrorKind,
    Finish,
    OnInterrupt,
    OnSubagentDrop,
    PartType,
    Purpose,
    ToolState,
    Trigger,
    TurnState,
)

NAME = "turnwatch"
VERSION = 1

Counter = Literal["input", "cache_read", "cache_write", "output", "reasoning"]
Usage = Annotated[dict[Counter, BigCount], Meta(min_length=5)]
Word = Annotated[str, Meta(max_length=20)]
Digest = Annotated[str, Meta(max_length=32)]
ShortName = Annotated[str, Meta(max_length=100)]
Name = Annotated[str, Meta(max_length=200)]
ModelName = Annotated[str, Meta(max_length=300)]


@rows_of(models.Part, left_out="session_id attempt_id files_due")
class Part(Struct, kw_only=True):
    id: UUID
    index: Count
    type: PartType
    text: str
    replay: dict[str, Any]
    name: Name
    call_id: Annotated[str, Meta(max_length=500)]
    arguments: str
    raw_arguments: str
    argument_bytes: Count
    state: str
    reason: Word
    summary: str
    explanation: str
    output: str
    diff: str
    exit_code: Annotated[int, Meta(ge=-(2**31), lt=2**31)] | None
    answered_by: Name
    child_id: UUID | None
    created_at: Time
    started_at: Time | None
    ended_at: Time | None
    blocked_hosts: list[str] = []
    files: CallFiles | None = None

    def __post_init__(self) -> None:
        _require_word("state", self.state, ToolState)


@rows_of(models.Capture, left_out="attempt_id")
class ExportedCapture(Struct, kw_only=True):
    transport: Word
    url: str
    request_headers: dict[str, str]
    request_bytes: BigCount
    last_block: Digest
    status: Annotated[int, Meta(ge=0, lt=1000)] | None
    response_headers: dict[str, str]
    request_id: str
    response_head: bytes
    response_tail: bytes
    response_bytes: BigCount
    ended_normally: bool
    first_byte_seconds: Amount | None


class Fallible(Struct, kw_only=True):
    id: UUID
    error_kind: str
    error_message: str
    error_cause: str
    ended_at: Time | None

    def __post_init__(self) -> None:
        _require_word("error_kind", self.error_kind, ErrorKind)


@rows_of(models.Attempt, left_out="session_id turn_id")
class Attempt(Fallible, kw_only=True):
    position: Count
    step: Count
    number: Count
    purpose: Purpose
    summarizes_before: Count | None
    provider: ShortName
    model: ModelName
    variant: ShortName
    origin: Annotated[str, Meta(max_length=400)]
    state: AttemptState
    finish: str
    raw_finish: Name
    finish_detail: str
    ending: Word
    carry: dict[str, Any]
    fallbacks: list[str]
    findings: list[str]
    usage: Usage | None
    context_tokens: BigCount | None
    cost_usd: Amount | None
    first_output_seconds: Amount | None
    started_at: Time
    parts: list[Part]
    capture: ExportedCapture | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        _require_word("finish", self.finish, Finish)


@rows_of(models.Delivery, left_out="child_turn_id")
class Delivery(Struct, kw_only=True):
    id: UUID
    call_id: UUID | None
    late_turn_id: UUID | None
    created_at: Time


@rows_of(
    models.Turn,
    # `model_choice` matters only while a turn is queued, and an import leaves none queued.
    left_out="session_id wake_at worker_id fence lease_expires_at progress_at stalled stalled_at "
    "model_choice",
)
class Turn(Fallible, kw_only=True):
    position: Count | None
    trigger: Trigger
    prompt: str
    model: ModelName
    variant: ShortName
    resumes_id: UUID | None
    auto_resumes: Count
    call_id: UUID | None
    state: TurnState
    waiting_for: Word
    step: Count
    answered: bool
    stop_requested: bool
    stopped_by: Name
    dismissed_at: Time | None
    created_by: Name
    created_at: Time
    started_at: Time | None
    attempts: list[Attempt]
    delivery: Delivery | None = None
    # These have no columns. An import ends an open turn when it was last known to be alive.
    alive_at_export: bool = False
    last_alive_at: Time | None = None


@rows_of(models.Note, left_out="session_id")
class Note(Struct, kw_only=True):
    id: UUID
    text: str
    attempt_id: UUID | None
    created_by: Name
    created_at: Time


@rows_of(models.Event, left_out="id session_id")
class Event(Struct, kw_only=True):
    seq: Count
    type: Annotated[str, Meta(pattern=r"\A[a-z_.]{1,40}\Z")]
    turn_id: UUID | None
    attempt_id: UUID | None
    part_id: UUID | None
    data: dict[str, Any]
    actor: Name
    created_at: Time


@rows_of(models.RequestBlock, left_out="id session_id")
class RequestBlock(Struct, kw_only=True):
    digest: Digest
    previous: Digest
    data: bytes


@rows_of(models.OutputPiece, left_out="id")
class OutputPiece(Struct, kw_only=True):
    part_id: UUID
    offset: BigCount
    data: bytes


@rows_of(models.Original, left_out="session_id")
class Original(Struct, kw_only=True):
    generation: Annotated[int, Meta(ge=0, lt=1000)]
    compressed: bytes
    size: Annotated[int, Meta(ge=0, le=10**9)]
    as_of: Time
    witnessed: dict[str, Any]


@rows_of(Snapshots, left_out="root_id folder reverts")
class ExportedSnapshots(Struct, kw_only=True):
    start: TreeId
    now: TreeId
    changes: list[FileChange]
    outside: list[str]


class FileContent(Struct, kw_only=True):
    """One version of a changed file. It has no table: contents are kept with the snapshots."""

    compressed: bytes


@rows_of(
    models.Session,
    left_out="root_id depth watch socket_failures state own_attention needs_person revision "
    "idempotency_key request_digest updated_at after_id forked_from_id",
)
class Session(Struct, kw_only=True):
    id: UUID
    parent_id: UUID | None
    title: Name
    source: Word
    external_id: Name
    workspace: str
    system_prompt: str
    model: ModelName
    variant: ShortName
    approvals: Approvals
    on_interrupt: OnInterrupt
    on_subagent_drop: OnSubagentDrop
    budget_usd: Amount | None
    grants: list[Grant]
    current_turn_id: UUID | None
    attention: list[str]
    usage: Usage | None
    cost_usd: Amount | None
    unpriced_attempts: Count
    last_seq: Count
    created_by: Name
    created_at: Time
    turns: list[Turn]
    notes: list[Note]
    events: list[Event]
    request_blocks: list[RequestBlock]
    fallback_models: list[str] = []
    copy: list[str] = []
    allow: list[str] = []
    deny: list[str] = []
    tools: list[str] | None = None
    mcp: list[str] | None = None
    briefing: Briefing | None = None
    output_pieces: list[OutputPiece] = []
    original: Original | None = None
    snapshots: ExportedSnapshots | None = None
    file_contents: list[FileContent] = []


class Export(Struct, kw_only=True):
    format: str
    version: int
    exported_at: Time
    # The top session first, and each other one after its parent.
    sessions: Annotated[list[Session], Meta(min_length=1)]


def _require_word(name: str, value: str, words: type[StrEnum]) -> None:
    if value and value not in list(words):
        raise ValueError(f"`{name}` is not empty or one of: {', '.join(words)}")
