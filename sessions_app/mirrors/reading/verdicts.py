"""What happened, by our laws. Fields are named as in the record; times are epoch milliseconds."""

from msgspec import Struct

from sessions_app.values import Failure, Usage
from sessions_app.vocabulary import AttemptState, PartType, Purpose, Trigger, TurnState


class PartVerdict(Struct, kw_only=True):
    key: str
    type: PartType
    text: str = ""
    name: str = ""
    call_id: str = ""
    arguments: str = ""
    state: str = ""
    reason: str = ""
    summary: str = ""
    output: str = ""
    diff: str = ""
    exit_code: int | None = None
    # opencode's ids for the subagent that it started, and for the approval that it awaits.
    child: str = ""
    permission: str = ""
    started_at: int | None = None
    ended_at: int | None = None


class AttemptVerdict(Struct, kw_only=True):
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
    parts: list[PartVerdict] = []
    started_at: int
    ended_at: int | None


class TurnVerdict(Struct, kw_only=True):
    key: str
    trigger: Trigger
    prompt: str
    state: TurnState = TurnState.QUEUED
    waiting_for: str = ""
    answered: bool = False
    failure: Failure | None = None
    attempts: list[AttemptVerdict] = []
    created_at: int
    wake_at: int | None = None
    ended_at: int | None = None
