"""What a tool is. Everything that Turnwatch knows about one is in its `Tool`."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from inspect import cleandoc
from typing import Annotated, Any, Generic, Literal, TypeVar

import msgspec
from msgspec import Meta, Struct

from sessions_app.tools.context import Context
from sessions_app.values import ToolResult
from sessions_app.vocabulary import Effect

FilePath = Annotated[str, Meta(min_length=1, description="Relative to the workspace.")]
# What "always" allows: every tool that edits, commands with one prefix, or this tool.
GrantKind = Literal["edits", "command", "tool"]


class Arguments(Struct, frozen=True, forbid_unknown_fields=True):
    """Gives both the schema and the check. A subclass's docstring is what the model reads."""


A = TypeVar("A", bound=Arguments)


@dataclass(frozen=True)
class Tool(Generic[A]):
    name: str
    arguments: type[A]
    # Runs in a thread, and raises `ToolError` to fail. A tool that delegates has none.
    run: Callable[[A, Context], ToolResult] | None = None
    effect: Effect = Effect.CHANGES
    # The argument that sums a call up, on its card and in lists.
    subject: str = ""
    # The diff that a call would make, for the person who is asked. It changes nothing.
    preview: Callable[[A, Context], str] | None = None
    always: GrantKind = "tool"
    # The column without which a session does not have it.
    only_with: str = ""

    @property
    def is_command(self) -> bool:
        """Whether its subject is a command line, and its output a log that is read from the end."""
        return self.always == "command"

    @cached_property
    def description(self) -> str:
        return cleandoc(self.arguments.__doc__ or "").replace("\n", " ")

    @cached_property
    def parameters(self) -> dict[str, Any]:
        schema = msgspec.json.schema(self.arguments)["$defs"][self.arguments.__name__]
        # Only the keywords that every provider takes.
        return {key: schema[key] for key in ("type", "properties", "required")}

    def parse(self, input: dict[str, Any]) -> A:
        # Models often send null for an option that they mean to leave out.
        given = {key: value for key, value in input.items() if value is not None}
        return msgspec.convert(given, self.arguments)
