"""The tools as a provider is told of them, and the check of a call against them."""

from typing import Any

import msgspec

from sessions_app.text import clip, storable
from sessions_app.tools import REGISTRY, Arguments
from sessions_app.vocabulary import NotRun
from workers.providers.request import ToolSpec


def offered() -> tuple[ToolSpec, ...]:
    return tuple(ToolSpec(t.name, t.description, t.parameters) for t in REGISTRY.values())


# The built-in tools, without any that are registered later.
SPECS = offered()


def parse(name: str, input: dict[str, Any]) -> Arguments:
    arguments: Arguments = REGISTRY[name].parse(input)
    return arguments


def check(name: str, input: dict[str, Any]) -> tuple[NotRun, str] | None:
    """Why this call cannot run as it is, in words for the model; None if it can."""
    if name not in REGISTRY:
        asked = storable(clip(name, 80))
        return NotRun.UNKNOWN_TOOL, f'There is no tool "{asked}". Use {", ".join(REGISTRY)}.'
    try:
        parse(name, input)
    except (msgspec.ValidationError, UnicodeError) as error:
        schema = REGISTRY[name].parameters
        usage = ", ".join(
            key + "?" * (key not in schema["required"]) for key in schema["properties"]
        )
        return NotRun.MALFORMED, f"{storable(clip(str(error), 200))}. Call {name} {{{usage}}}."
    return None
