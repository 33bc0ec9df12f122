"""The task tool. No worker runs it: `lifecycle/delegation.py` starts its subagent."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated, Any

from msgspec import Meta

from sessions_app.tools.tool import Arguments, Tool
from sessions_app.vocabulary import TASK_TOOL, Effect


class Task(Arguments, frozen=True):
    """Hand a self-contained job to a subagent in the same workspace, and get its final answer.
    It does not see this conversation. Adjacent task calls run in parallel."""

    description: Annotated[str, Meta(min_length=1, description="A title of a few words.")]
    prompt: Annotated[str, Meta(min_length=1, description="All that the subagent must know.")]
    resume: Annotated[str, Meta(description="The id of an earlier subagent, to continue it.")] = ""


TOOL = Tool(TASK_TOOL, Task, effect=Effect.DELEGATES, subject="description")


class TaskForProfile(Task, frozen=True):
    profile: str = ""


@dataclass(frozen=True)
class _WithProfiles(Tool[TaskForProfile]):
    descriptions: Mapping[str, str] = field(default_factory=dict)

    @cached_property
    def description(self) -> str:
        kinds = "".join(f"\n- {name}: {text}" for name, text in self.descriptions.items())
        return (
            f"{TOOL.description} With `profile` it is one of these, and else one like you:{kinds}"
        )

    @cached_property
    def parameters(self) -> dict[str, Any]:
        profile = {"type": "string", "enum": list(self.descriptions)}
        properties = TOOL.parameters["properties"] | {"profile": profile}
        return TOOL.parameters | {"properties": properties}


def offering(descriptions: Mapping[str, str]) -> Tool[Any]:
    """The tool with named subagents to choose from, where there are any."""
    if not descriptions:
        return TOOL
    return _WithProfiles(TOOL.name, TaskForProfile, effect=TOOL.effect, descriptions=descriptions)
