"""The tools as a provider is told of them, and the check of a call against them."""

from collections.abc import Mapping
from typing import Any, Protocol

import msgspec

from sessions_app.text import clip, storable
from sessions_app.tools import REGISTRY, Arguments, usual
from sessions_app.vocabulary import NotRun
from workers.providers.request import ToolSpec


class Offered(Protocol):
    """A `Tool` of ours, or a tool of an MCP server."""

    @property
    def description(self) -> str: ...

    @property
    def parameters(self) -> dict[str, Any]: ...

    def parse(self, input: dict[str, Any]) -> object:
        """Raises `msgspec.ValidationError`."""


# All that one session's model may call, by name. None stands for the usual tools.
Toolset = Mapping[str, Offered]


def offered(toolset: Toolset | None = None) -> tuple[ToolSpec, ...]:
    tools = usual() if toolset is None else toolset
    return tuple(ToolSpec(name, tool.description, tool.parameters) for name, tool in tools.items())


# The built-in tools, without any that are registered later.
SPECS = offered()


def parse(name: str, input: dict[str, Any]) -> Arguments:
    arguments: Arguments = REGISTRY[name].parse(input)
    return arguments


def check(
    name: str, input: dict[str, Any], toolset: Toolset | None = None
) -> tuple[NotRun, str] | None:
    """Why this call cannot run as it is, in words for the model; None if it can."""
    tools = usual() if toolset is None else toolset
    if name not in tools:
        advice = f"Use {', '.join(tools)}." if tools else "Answer without tools."
        return NotRun.UNKNOWN_TOOL, f'There is no tool "{storable(clip(name, 80))}". {advice}'
    try:
        tools[name].parse(input)
    except (msgspec.ValidationError, UnicodeError) as error:
        schema = tools[name].parameters
        usage = ", ".join(
            key + "?" * (key not in schema["required"]) for key in schema["properties"]
        )
        return NotRun.MALFORMED, f"{storable(clip(str(error), 200))}. Call {name} {{{usage}}}."
    return None
