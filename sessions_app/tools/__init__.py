"""The tools that a model is offered, one to a module. Nothing here imports Django.

Workers run them. The record and the pages only ask them about a call.
"""

from typing import Any

from sessions_app.text import storable
from sessions_app.tools import ask, edit, glob, grep, read, shell, skill, task, write
from sessions_app.tools.context import Context, ToolError
from sessions_app.tools.tool import Arguments, Tool
from sessions_app.vocabulary import Effect

__all__ = [
    "REGISTRY",
    "Arguments",
    "Context",
    "Tool",
    "ToolError",
    "effect_of",
    "has_preview",
    "is_command",
    "subject",
    "usual",
]

# By name, in the order in which they are offered.
REGISTRY: dict[str, Tool[Any]] = {
    module.TOOL.name: module.TOOL
    for module in (shell, read, write, edit, glob, grep, task, ask, skill)
}

# For a call of a tool that is not ours, as in a mirror.
_USUAL_SUBJECTS = (
    *("command", "cmd", "description", "pattern"),
    *("path", "filePath", "file_path", "notebook_path", "url", "query"),
)


def usual() -> dict[str, Tool[Any]]:
    """Those that a session has unless it says otherwise."""
    return {name: tool for name, tool in REGISTRY.items() if not tool.only_with}


def effect_of(name: str) -> Effect:
    return REGISTRY[name].effect if name in REGISTRY else Effect.CHANGES


def has_preview(name: str) -> bool:
    return name in REGISTRY and REGISTRY[name].preview is not None


def is_command(name: str) -> bool:
    return name in REGISTRY and REGISTRY[name].is_command


def subject(name: str, input: dict[str, Any] | None) -> str:
    """What a call is about: its command, its path or the like."""
    given = input or {}
    keys = (REGISTRY[name].subject, *_USUAL_SUBJECTS) if name in REGISTRY else _USUAL_SUBJECTS
    return storable(str(next((given[key] for key in keys if key in given), "")))
