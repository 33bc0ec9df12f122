"""What the API takes, and the answers that the timeline has no shape for."""

from dataclasses import dataclass
from typing import Annotated
from uuid import UUID

from pydantic import BaseModel, ConfigDict, Field, StrictBool, StrictFloat

from sessions_app.timeline import NoteView, SessionView, TurnView
from sessions_app.vocabulary import Approvals, OnInterrupt, OnSubagentDrop

Budget = Annotated[
    StrictFloat | None, Field(description="US dollars for the whole tree. Null for no limit.")
]
OtherModel = Annotated[str | None, Field(description="Switches the session to this model.")]


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid", use_enum_values=True, validate_default=True)


class Policies(Body):
    approvals: Approvals = Field(
        default=Approvals.ASK, description="Whether shell, write and edit wait for a person."
    )
    on_interrupt: OnInterrupt = Field(
        default=OnInterrupt.ASK,
        description="Who resumes a turn that was cut: a person, or Turnwatch.",
    )
    on_subagent_drop: OnSubagentDrop = Field(
        default=OnSubagentDrop.REPORT, description="Whether a parent is told of a drop, or waits."
    )
    budget_usd: Budget = None


class NewSession(Policies):
    model: str = Field(description="provider/name")
    prompt: str | None = Field(
        default=None, description="Up to 1 MiB. Without one the session is idle."
    )
    title: str | None = Field(default=None, description="By default, the start of the prompt.")
    workspace: str | None = Field(
        default=None, description="A folder under workspace_roots. By default, a new one."
    )
    variant: str | None = Field(default=None, description="One of the provider's variants.")


class SessionChanges(Policies):
    title: str | None = None


class NewTurn(Body):
    prompt: str = Field(description="Up to 1 MiB.")
    model: OtherModel = None
    variant: str | None = Field(default=None, description='Switches the variant; "" for none.')


class NewNote(Body):
    text: str = Field(description="Up to 1 MiB.")


class Resumption(Body):
    model: OtherModel = None
    turn_id: UUID | None = Field(
        default=None, description="Resume only if this is still the cut turn."
    )


class Approval(Body):
    always: StrictBool = Field(
        default=False, description="Also approve like calls in this tree from now."
    )
    prefix: str | None = Field(
        default=None,
        description="With always: the command's first words. By default, the first two.",
    )


class Denial(Body):
    reason: str | None = Field(default=None, description="The model is told this.")


@dataclass
class SessionDetail(SessionView):
    turns: list[TurnView]
    waiting_notes: list[NoteView]
    # With `limit`: pass it as `before` to read on towards the start.
    earlier: int | None


@dataclass
class SessionPage:
    items: list[SessionView]
    next: str | None


@dataclass
class Error:
    detail: str


@dataclass
class Grant:
    """A standing approval: of all edits, or of the commands that begin with `prefix`."""

    kind: str
    prefix: str
