"""What a source hands over: what happened in a session, by our laws.

Fields are named as in the record, and times are epoch milliseconds. A `key` names its row among
its siblings, and stays the same in every reading.
"""

from msgspec import Struct

from sessions_app.values import Failure, Usage
from sessions_app.vocabulary import AttemptState, PartType, Purpose, Trigger, TurnState


class TranscriptHead(Struct, kw_only=True):
    """What a source says of a session as a whole."""

    source: str
    # The major version of the tool's format.
    generation: int = 1
    # Empty where the file does not name its session.
    external_id: str = ""
    parent_id: str = ""
    title: str = ""
    directory: str = ""
    # Zero where the file holds only messages.
    created: int = 0
    updated: int = 0

    def times(self) -> list[int]:
        """The times that it mentions. The latest tells which of two readings is the newer."""
        return [time for time in (self.created, self.updated) if time] or [0]

    @property
    def first_key(self) -> str:
        """Its first message's id, by which a session with no `external_id` is recognized."""
        return ""


class JudgedPart(Struct, kw_only=True):
    key: str
    type: PartType
    text: str = ""
    name: str = ""
    # An `Effect`. Left empty, it is that of our tool of this name, or else "changes".
    effect: str = ""
    call_id: str = ""
    arguments: str = ""
    state: str = ""
    reason: str = ""
    summary: str = ""
    output: str = ""
    diff: str = ""
    exit_code: int | None = None
    # The source's ids for the subagent that it started, and for the approval that it awaits.
    child: str = ""
    permission: str = ""
    started_at: int | None = None
    ended_at: int | None = None


class JudgedAttempt(Struct, kw_only=True):
    key: str
    step: int = 1
    number: int = 1
    purpose: Purpose
    model: str
    variant: str
    state: AttemptState
    finish: str = ""
    raw_finish: str = ""
    failure: Failure | None = None
    findings: list[str] = []
    usage: Usage | None
    cost_usd: float | None
    parts: list[JudgedPart] = []
    started_at: int
    ended_at: int | None


class JudgedTurn(Struct, kw_only=True):
    key: str
    trigger: Trigger
    prompt: str
    state: TurnState = TurnState.QUEUED
    waiting_for: str = ""
    answered: bool = False
    failure: Failure | None = None
    attempts: list[JudgedAttempt] = []
    created_at: int
    wake_at: int | None = None
    ended_at: int | None = None
