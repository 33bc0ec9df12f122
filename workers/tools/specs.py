"""Each tool's arguments. One class gives both the schema that is offered and the check."""

from inspect import cleandoc
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from sessions_app.text import clip, storable
from sessions_app.vocabulary import TASK_TOOL, NotRun
from workers.providers.request import ToolSpec

FilePath = Annotated[str, Meta(min_length=1, description="Relative to the workspace.")]


class Arguments(Struct, frozen=True, forbid_unknown_fields=True):
    """A subclass's docstring is what the model reads about its tool."""


class Shell(Arguments, frozen=True):
    """Run a shell command in the workspace and return its output. Each call is a new shell with
    no input and no terminal. Background processes are stopped when the command ends. Long output
    keeps its start and its end."""

    command: Annotated[str, Meta(min_length=1)]
    timeout_seconds: Annotated[float, Meta(ge=0.01, le=86_400)] = 120


class Read(Arguments, frozen=True):
    """Read a text file, or list a folder. Each line comes after its number and a tab, which are
    not part of the file."""

    path: FilePath
    offset: Annotated[int, Meta(ge=0, description="The first line to read, counted from 1.")] = 1
    limit: Annotated[int, Meta(ge=1, description="The most lines to read.")] = 2000


class Write(Arguments, frozen=True):
    """Create a file, or replace all of it. Missing folders are created."""

    path: FilePath
    content: str


class Edit(Arguments, frozen=True):
    """Replace one piece of text in a file."""

    path: FilePath
    old: Annotated[str, Meta(min_length=1, description="Exact text that occurs exactly once.")]
    new: Annotated[str, Meta(description="The text to put in its place.")]


class Glob(Arguments, frozen=True):
    """List the workspace's files whose path matches a pattern."""

    pattern: Annotated[str, Meta(min_length=1, description="Such as src/**/*.{py,html}")]


class Grep(Arguments, frozen=True):
    """Search text files. Each match is returned as path:line:text."""

    pattern: Annotated[str, Meta(min_length=1, description="A Python regular expression.")]
    path: Annotated[str, Meta(description="A file or folder in the workspace.")] = "."


class Task(Arguments, frozen=True):
    """Hand a self-contained job to a subagent in the same workspace, and get its final answer.
    It does not see this conversation. Adjacent task calls run in parallel."""

    description: Annotated[str, Meta(min_length=1, description="A title of a few words.")]
    prompt: Annotated[str, Meta(min_length=1, description="All that the subagent must know.")]
    resume: Annotated[str, Meta(description="The id of an earlier subagent, to continue it.")] = ""


_ARGUMENTS: dict[str, type[Arguments]] = {
    "shell": Shell,
    "read": Read,
    "write": Write,
    "edit": Edit,
    "glob": Glob,
    "grep": Grep,
    TASK_TOOL: Task,
}


def _spec(name: str, arguments: type[Arguments]) -> ToolSpec:
    schema = msgspec.json.schema(arguments)["$defs"][arguments.__name__]
    # Only the keywords that every provider takes.
    parameters = {key: schema[key] for key in ("type", "properties", "required")}
    return ToolSpec(name, cleandoc(arguments.__doc__ or "").replace("\n", " "), parameters)


SPECS = tuple(_spec(name, arguments) for name, arguments in _ARGUMENTS.items())


def parse(name: str, input: dict[str, Any]) -> Arguments:
    # Models often send null for an option that they mean to leave out.
    given = {key: value for key, value in input.items() if value is not None}
    return msgspec.convert(given, _ARGUMENTS[name])


def check(name: str, input: dict[str, Any]) -> tuple[NotRun, str] | None:
    """Why this call cannot run, in words for the model; None if it can."""
    if name not in _ARGUMENTS:
        asked = storable(clip(name, 80))
        return NotRun.UNKNOWN_TOOL, f'There is no tool "{asked}". Use {", ".join(_ARGUMENTS)}.'
    try:
        parse(name, input)
    except (msgspec.ValidationError, UnicodeError) as error:
        fields = msgspec.structs.fields(_ARGUMENTS[name])
        usage = ", ".join(field.name + ("" if field.required else "?") for field in fields)
        return NotRun.MALFORMED, f"{storable(clip(str(error), 200))}. Call {name} {{{usage}}}."
    return None
