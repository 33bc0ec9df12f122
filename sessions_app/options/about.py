"""What is known about one option."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

import msgspec

from sessions_app.refusals import Invalid


@dataclass(frozen=True, eq=False)
class About:
    # In a form, and under its field. Without one, only a profile, the API and `run` set it.
    label: str = ""
    hint: str = ""
    # In the API's reference and the command's help.
    description: str = ""
    # For each word of an enum: how a form offers it, and how the session's page states it.
    choices: Mapping[str, tuple[str, str]] = field(default_factory=dict)
    # What the session's page lists it as.
    short_label: str = ""
    # A policy can be changed at any time, and the change reaches the session's descendants.
    is_policy: bool = False
    # It has one value for the whole tree, whichever session it is set on.
    covers_tree: bool = False
    # It is acted on once, for the root, so subagents do not inherit it.
    only_for_root: bool = False
    # Empty text turns it off. For any other option, empty text chooses nothing.
    may_be_empty: bool = False
    # The session's column, where that has another name.
    column: str = ""
    # Given the name and a value of the right type. Raises `Invalid` if that is still of no use.
    check: Callable[[str, Any], object] = lambda name, value: None


@dataclass(frozen=True)
class Option:
    name: str
    type: Any
    default: Any
    about: About

    @property
    def column(self) -> str:
        return self.about.column or self.name

    @property
    def is_list(self) -> bool:
        return self.type in (list[str], list[str] | None)

    def checked(self, value: object) -> Any:
        try:
            typed = msgspec.convert(value, self.type)
        except (msgspec.ValidationError, UnicodeError) as error:
            if isinstance(self.default, StrEnum):
                raise Invalid(f"{self.name} must be one of: {', '.join(self.type)}.") from None
            raise Invalid(f"{self.name} is not valid. {error}.") from None
        self.about.check(self.name, typed)
        return typed
