"""What the API takes, and the answers that the timeline has no shape for."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any
from uuid import UUID

from pydantic import BaseModel, ConfigDict, Field, StrictBool, StrictFloat, StrictInt, create_model

from sessions_app import options
from sessions_app.lifecycle.dismissing import DismissPreview
from sessions_app.options import OPTIONS, POLICIES, Option
from sessions_app.timeline import NoteView, ResumePreview, SessionView, TurnView

Budget = Annotated[
    StrictFloat | None, Field(description="The new budget of a tree that has spent its own.")
]
OtherModel = Annotated[str | None, Field(description="Switches the session to this model.")]
ShownTurn = Annotated[UUID | None, Field(description="Resume only if this is still the cut turn.")]
Shown = Annotated[
    str | None, Field(description="A preview's `shown`: dismiss only if nothing has changed since.")
]


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid", use_enum_values=True, validate_default=True)


def _field_for(option: Option) -> Any:
    """JSON's types are taken strictly, and text may be null where it may be left out."""
    kinds: dict[object, object] = {
        float | None: StrictFloat | None,
        bool: StrictBool,
        int: StrictInt,
        str: str | None,
        list[str]: list[str] | None,
    }
    default = None if option.type in (str, list[str]) else option.default
    field = Field(default, alias=option.name, description=option.about.description)
    return kinds.get(option.type, option.type), field


if TYPE_CHECKING:
    Policies = Body
    _AllOptions = Body
else:
    # Pydantic keeps some names for itself, such as `copy`.
    _fields = {name + "_" * hasattr(Body, name): _field_for(OPTIONS[name]) for name in OPTIONS}
    Policies = create_model("Policies", __base__=Body, **{name: _fields[name] for name in POLICIES})
    _AllOptions = create_model("Options", __base__=Policies, **_fields)


class NewSession(_AllOptions):
    model: str | None = Field(
        default=None, description="provider/name. Required, unless the profile names one."
    )
    prompt: str | None = Field(
        default=None, description="Up to 1 MiB. Without one the session is idle."
    )
    title: str | None = Field(default=None, description="By default, the start of the prompt.")

    def given(self) -> dict[str, Any]:
        """Null turns an option off, such as a profile's check. Otherwise it leaves a field out."""
        sent = self.model_dump(exclude_unset=True, by_alias=True)
        off = {name: option.default for name, option in OPTIONS.items()}
        return {
            name: off[name] if value is None else value
            for name, value in sent.items()
            if value is not None or (name in off and options.checked({name: off[name]}))
        }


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
    turn_id: ShownTurn = None
    budget_usd: Budget = None
    note: str | None = Field(
        default=None, description="For the model, with the new turn's first request. Up to 1 MiB."
    )


class DismissalChoices(Body):
    run_held: StrictBool = Field(
        default=True, description="Start the prompts and results that are held, or leave them held."
    )
    subagents: StrictBool = Field(default=True, description="Also dismiss dropped descendants.")


class Dismissal(DismissalChoices):
    shown: Shown = None


class Member(Body):
    id: UUID


class MemberToResume(Member):
    turn_id: ShownTurn = None


class MemberToDismiss(Member):
    shown: Shown = None


class SessionSet(Body):
    sessions: list[Member] = Field(description="Up to 200, each as {id}.")


class ResumptionSet(Body):
    sessions: list[MemberToResume] = Field(description="Up to 200, each as {id, turn_id?}.")
    model: OtherModel = None
    budget_usd: Budget = None


class DismissalSet(DismissalChoices):
    sessions: list[MemberToDismiss] = Field(description="Up to 200, each as {id, shown?}.")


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
class ResumeCandidate:
    id: UUID
    preview: ResumePreview


@dataclass
class DismissCandidate:
    id: UUID
    preview: DismissPreview


@dataclass
class SetResult:
    id: UUID
    done: bool
    # 200, or the status and the sentence with which this session was refused.
    status: int
    detail: str | None
    # The turn that a resume made.
    turn_id: UUID | None


@dataclass
class SetResults:
    results: list[SetResult]


@dataclass
class Error:
    detail: str


@dataclass
class Grant:
    """A standing approval: of all `edits`, or of the `command` or `tool` that `prefix` names."""

    kind: str
    prefix: str


def answers(status: int, shape: object, *errors: int) -> dict[int, Any]:
    return {status: shape} | dict.fromkeys(sorted((401, *errors)), Error)
