"""What a transcript says, in words that fit every tool. A reader builds it up, row by row.

These are facts, not verdicts: whatever the rows leave open stays open, for `judging` to settle.
Times are epoch milliseconds.
"""

from typing import Any

from msgspec import Struct

from sessions_app.values import Failure, Usage
from sessions_app.vocabulary import Effect, Finish, PartType, Purpose, Trigger


class Text(Struct):
    type: PartType
    text: str
    # What a part of type `other` is.
    name: str = ""


class Call(Struct, kw_only=True):
    call_id: str
    name: str
    effect: Effect
    # None where the arguments were cut or malformed.
    input: dict[str, Any] | None
    # When it began, or may have. None where the tool shows that it has not.
    started_at: int | None = None
    # The tool stores a call that has begun and one that awaits approval in the same way.
    start_is_unsure: bool = False
    # A settled `ToolState`, once the transcript gives its result, and what goes with that.
    state: str = ""
    reason: str = ""
    summary: str = ""
    output: str = ""
    exit_code: int | None = None
    ended_at: int | None = None
    # What it changed, or would change.
    diff: str = ""
    # The `external_id` of the subagent that it started.
    child: str = ""


class StoredReply(Struct, kw_only=True):
    """One request. With neither `finish` nor `failure`, nothing says that it has ended."""

    key: str
    model: str
    variant: str = ""
    purpose: Purpose = Purpose.REPLY
    started_at: int
    # The time of its latest row, not counting its calls' results.
    heard_at: int = 0
    parts: list[Text | Call] = []
    finish: Finish | None = None
    raw_finish: str = ""
    failure: Failure | None = None
    # When the tool means to send the request again.
    retry_at: int | None = None
    usage: Usage | None = None
    cost_usd: float | None = None
    findings: list[str] = []

    @property
    def calls(self) -> list[Call]:
        return [part for part in self.parts if isinstance(part, Call)]


class Stretch(Struct, kw_only=True):
    """One prompt, and what the tool did about it."""

    key: str
    prompt: str
    trigger: Trigger = Trigger.PROMPT
    created_at: int
    replies: list[StoredReply] = []
    # Set once the transcript shows that the turn is over, with `failure` if that was no success.
    # A failure of kind `cancelled` means that a person stopped it.
    ended_at: int | None = None
    failure: Failure | None = None


class Asked(Struct, frozen=True):
    """A call for which the tool awaits an answer from Turnwatch."""

    request: str
    name: str
    input: dict[str, Any]
    at: int


class Live(Struct, frozen=True):
    """The process that has a session open."""

    # When it started. Work that was last heard of before then was another process's.
    since: int = 0
    # Since when it has had nothing to do, where it says so.
    idle_since: int | None = None
    # It is busy, so an ending that is later than this may not be its last word.
    busy_after: int | None = None
    # It is asking for an approval in its own terminal.
    is_asking: bool = False
    asked: tuple[Asked, ...] = ()
