"""The export file. Later releases must read it: add fields with defaults, and rename none.

A field has the name of the column that it fills. Workers, leases and wake times are left out,
since they mean nothing on another installation.
"""

from datetime import datetime
from enum import StrEnum
from typing import Annotated, Any, Literal
from uuid import UUID

from msgspec import Meta, Struct

from sessions_app.grants import Grant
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

Time = Annotated[datetime, Meta(tz=True)]
Count = Annotated[int, Meta(ge=0, lt=2**30)]
BigCount = Annotated[int, Meta(ge=0, lt=2**53)]
Amount = Annotated[float, Meta(ge=0, le=1e300)]
Counter = Literal["input", "cache_read", "cache_write", "output", "reasoning"]
Usage = Annotated[dict[Counter, BigCount], Meta(min_length=5)]
Word = Annotated[str, Meta(max_length=20)]
Digest = Annotated[str, Meta(max_length=32)]
ShortName = Annotated[str, Meta(max_length=100)]
Name = Annotated[str, Meta(max_length=200)]
ModelName = Annotated[str, Meta(max_length=300)]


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

    def __post_init__(self) -> None:
        _require_word("state", self.state, ToolState)


class Capture(Struct, kw_only=True):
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
    capture: Capture | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        _require_word("finish", self.finish, Finish)


class Delivery(Struct, kw_only=True):
    id: UUID
    call_id: UUID | None
    late_turn_id: UUID | None
    created_at: Time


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


class Note(Struct, kw_only=True):
    id: UUID
    text: str
    attempt_id: UUID | None
    created_by: Name
    created_at: Time


class Event(Struct, kw_only=True):
    seq: Count
    type: Annotated[str, Meta(pattern=r"\A[a-z_.]{1,40}\Z")]
    turn_id: UUID | None
    attempt_id: UUID | None
    part_id: UUID | None
    data: dict[str, Any]
    actor: Name
    created_at: Time


class RequestBlock(Struct, kw_only=True):
    digest: Digest
    previous: Digest
    data: bytes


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


class Export(Struct, kw_only=True):
    format: str
    version: int
    exported_at: Time
    # The top session first, and each other one after its parent.
    sessions: Annotated[list[Session], Meta(min_length=1)]


def _require_word(name: str, value: str, words: type[StrEnum]) -> None:
    if value and value not in list(words):
        raise ValueError(f"`{name}` is not empty or one of: {', '.join(words)}")
