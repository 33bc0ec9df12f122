"""A session's options. Forms, the API, `turnwatch run` and the pages are made from this one value.

A new option is a field here, a column of the same name on `Session`, and a field of `SessionView`.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Annotated, Any, Self, get_args, get_type_hints

import msgspec

from sessions_app.refusals import Invalid
from sessions_app.text import clip
from sessions_app.vocabulary import Approvals, OnInterrupt, OnSubagentDrop


@dataclass(frozen=True, eq=False)
class About:
    # In a form, and under its field.
    label: str
    hint: str = ""
    # In the API's reference and the command's help.
    description: str = ""
    # For each word of an enum: how a form offers it, and how the session's page states it.
    choices: Mapping[str, tuple[str, str]] = field(default_factory=dict)
    # What the session's page lists it as.
    short_label: str = ""
    # A policy can be changed at any time, and the change reaches the session's descendants.
    is_policy: bool = True
    # It has one value for the whole tree, whichever session it is set on.
    covers_tree: bool = False
    # Raises `Invalid` for a value that has the right type and is still of no use.
    check: Callable[[Any], object] = lambda value: None


def require_budget(budget: float | None) -> float | None:
    if budget is not None and not (math.isfinite(budget) and budget > 0):
        raise Invalid("budget_usd must be a number above zero.")
    return budget


class Options(msgspec.Struct, kw_only=True):
    model: Annotated[str, About("Model", description="provider/name", is_policy=False)] = ""
    variant: Annotated[
        str, About("Variant", description="One of the provider's variants.", is_policy=False)
    ] = ""
    workspace: Annotated[
        str,
        About(
            "Workspace",
            description="A folder under workspace_roots. By default, a new one.",
            is_policy=False,
        ),
    ] = ""
    approvals: Annotated[
        Approvals,
        About(
            "Commands and edits",
            hint="The shell is not a sandbox.",
            description="Whether calls that may change something wait for a person.",
            choices={
                Approvals.ASK: ("Ask me first", "Asks first"),
                Approvals.AUTO: ("Run without asking", "Runs without asking"),
            },
            short_label="Approvals",
        ),
    ] = Approvals.ASK
    on_interrupt: Annotated[
        OnInterrupt,
        About(
            "When a reply is cut off",
            hint="Never past a command whose outcome is unknown.",
            description="Who resumes a turn that was cut: a person, or Turnwatch.",
            choices={
                OnInterrupt.ASK: ("Wait for me to resume", "Waits for a person"),
                OnInterrupt.RESUME: ("Resume automatically", "Resumes by itself"),
            },
            short_label="If cut off",
        ),
    ] = OnInterrupt.ASK
    on_subagent_drop: Annotated[
        OnSubagentDrop,
        About(
            "When a subagent drops",
            hint="Either way you can restart it.",
            description="Whether a parent is told of a drop, or waits.",
            choices={
                OnSubagentDrop.REPORT: ("Tell the parent and go on", "Goes on without it"),
                OnSubagentDrop.WAIT: ("Hold the parent for me", "Waits for a person"),
            },
            short_label="On a drop",
        ),
    ] = OnSubagentDrop.REPORT
    budget_usd: Annotated[
        float | None,
        About(
            "Budget in US dollars",
            hint="Covers the whole tree.",
            description="US dollars for the whole tree. There is no limit without it.",
            covers_tree=True,
            check=require_budget,
        ),
    ] = None

    @classmethod
    def of(cls, session: object) -> Self:
        """From a `Session`, or from anything else that has these fields."""
        return cls(**{name: getattr(session, name) for name in OPTIONS})

    def columns(self, **instead: Any) -> dict[str, Any]:
        """As plain values, by the names of the session's columns."""
        return {name: msgspec.to_builtins(getattr(self, name)) for name in OPTIONS} | instead


@dataclass(frozen=True)
class Option:
    name: str
    type: Any
    default: Any
    about: About

    def checked(self, value: object) -> Any:
        try:
            typed = msgspec.convert(value, self.type)
        except msgspec.ValidationError as error:
            if isinstance(self.default, StrEnum):
                raise Invalid(f"{self.name} must be one of: {', '.join(self.type)}.") from None
            raise Invalid(f"{self.name} is not valid. {error}.") from None
        self.about.check(typed)
        return typed


def _declared(name: str, hint: object) -> Option:
    kind, about = get_args(hint)
    return Option(name, kind, getattr(Options(), name), about)


OPTIONS = {
    name: _declared(name, hint)
    for name, hint in get_type_hints(Options, include_extras=True).items()
    if name in Options.__struct_fields__
}
POLICIES = {name: option for name, option in OPTIONS.items() if option.about.is_policy}
# What a subagent takes from its parent. Its model is that of the turn that started it.
INHERITED = [name for name in OPTIONS if name not in ("model", "variant")]


def resolve(given: Mapping[str, object], profile: Mapping[str, object] | None = None) -> Options:
    """What is given wins over the profile, and the profile over the defaults.

    Leave out what nobody chose: None is a choice, such as no budget. Empty text is not one.
    """
    chosen = {name: value for name, value in given.items() if value != "" or name in POLICIES}
    return Options(**_checked({**(profile or {}), **chosen}, OPTIONS))


def checked_policies(given: Mapping[str, object]) -> dict[str, Any]:
    """Changes to a session that exists, as plain values."""
    return {name: msgspec.to_builtins(value) for name, value in _checked(given, POLICIES).items()}


def for_subagent(parent: object, **own: Any) -> dict[str, Any]:
    """The columns of a new subagent: its parent's options, except for those in `own`."""
    return Options.of(parent).columns(**own)


def stated(session: object) -> list[tuple[str, str]]:
    """The policies as the session's page lists them."""
    abouts = ((option.about, getattr(session, name)) for name, option in POLICIES.items())
    return [
        (about.short_label, about.choices[value][1] if about.choices else str(value))
        for about, value in abouts
        if about.short_label
    ]


def _checked(given: Mapping[str, object], known: Mapping[str, Option]) -> dict[str, Any]:
    if unknown := sorted(given.keys() - known.keys()):
        raise Invalid(f"A session has no setting named {clip(unknown[0], 80)!r}.")
    return {name: known[name].checked(value) for name, value in given.items()}
