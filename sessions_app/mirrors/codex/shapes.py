"""The fields that are read of each kind of row. A row that does not fit is passed over."""

from datetime import datetime
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Meta, Struct

from sessions_app.values import Usage

TITLE = "Codex"

Count = Annotated[int, Meta(ge=0, le=10**12)]
Shape = TypeVar("Shape")
Id = Annotated[str, Meta(min_length=1, max_length=100)]


class SessionMeta(Struct):
    id: Id
    timestamp: str
    cwd: str = ""
    originator: str = ""
    cli_version: str = ""
    model_provider: str | None = None
    source: Any = None
    forked_from_id: Id | None = None
    parent_thread_id: Id | None = None
    agent_path: str | None = None
    # Present where the history before this file is in another one.
    history_base: dict[str, Any] | None = None
    # A subagent's file begins with a copy of its parent's rows, up to this one.
    subagent_history_start_ordinal: int = 0


class Spawned(Struct):
    parent_thread_id: Id


class TurnContext(Struct):
    model: str = ""
    effort: str | None = None
    approval_policy: Any = None


class Place(Struct):
    """Where an item stands in the history."""

    sampled_through_sequence: int | None = None


class Tokens(Struct):
    input_tokens: Count = 0
    cached_input_tokens: Count = 0
    cache_write_input_tokens: Count = 0
    output_tokens: Count = 0
    reasoning_output_tokens: Count = 0

    def usage(self) -> Usage | None:
        """Codex counts the cache as input."""
        read, written = self.cached_input_tokens, self.cache_write_input_tokens
        fresh, output = max(self.input_tokens - read - written, 0), self.output_tokens
        usage = Usage(fresh, read, written, output, self.reasoning_output_tokens)
        return usage if usage.total else None


class UsageRecord(Struct):
    usage: Tokens
    response_id: str = ""


class Totals(Struct):
    total_token_usage: Tokens
    last_token_usage: Tokens


class Piece(Struct):
    type: str = ""
    text: str = ""
    refusal: str = ""


class Message(Struct):
    """Also reasoning, a person's prompt, and what one agent sends to another."""

    role: str = ""
    author: str = ""
    content: list[Piece] | None = None
    summary: list[Piece] = []


class Announced(Struct):
    call_id: str
    name: str = ""
    namespace: str | None = None
    arguments: Any = None
    # In place of arguments, for a tool that takes free text.
    input: str | None = None


class Returned(Struct):
    call_id: str
    output: str | list[Piece] = ""


class FileChange(Struct):
    type: str
    unified_diff: str = ""
    content: str = ""
    move_path: str | None = None


class Work(Struct):
    """Codex's own account of a command, a patch or another tool's call, once that is over."""

    type: str
    id: str
    status: str = ""
    source: str = ""
    command: list[str] = []
    aggregated_output: str | None = None
    exit_code: int | None = None
    changes: dict[str, FileChange] = {}
    stdout: str | None = None
    stderr: str | None = None
    server: str = ""
    tool: str = ""
    arguments: Any = None


class Activity(Struct):
    id: str
    agent_thread_id: Id
    agent_path: str = ""


class Error(Struct):
    message: str = ""
    codex_error_info: Any = None


def convert(value: Any, shape: type[Shape]) -> Shape:
    """A number may have been saved as 11.0, or as "11"."""
    return msgspec.convert(value, shape, strict=False)


def text_of(pieces: str | list[Piece] | None) -> str:
    if isinstance(pieces, str):
        return pieces
    texts = (p.text or p.refusal or ("[image]" if "image" in p.type else "") for p in pieces or [])
    return "\n".join(filter(None, texts))


def time_of(stamp: str) -> int:
    milliseconds = round(datetime.fromisoformat(stamp).timestamp() * 1000)
    if milliseconds < 0:
        raise ValueError(stamp)
    return milliseconds
