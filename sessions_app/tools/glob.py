"""The glob tool."""

import os
from typing import Annotated

from msgspec import Meta

from sessions_app.tools import search
from sessions_app.tools.context import Context, system_text
from sessions_app.tools.tool import Arguments, Tool
from sessions_app.values import ToolResult
from sessions_app.vocabulary import Effect

_SPECIAL = set("*?[{\\")


class Glob(Arguments, frozen=True):
    """List the workspace's files whose path matches a pattern. What .gitignore names is left out,
    unless the pattern names that folder."""

    pattern: Annotated[str, Meta(min_length=1, description="Such as src/**/*.{py,html}")]


def glob(call: Glob, context: Context) -> ToolResult:
    path, pattern = _split(system_text(call.pattern, "pattern"), context)
    start = context.locate(path, only_to_read=True)
    return search.find("glob", pattern or "*", start, context, "file", "files")


def _split(pattern: str, context: Context) -> tuple[str, str]:
    """The start that is a plain path, and the rest. A name that exists, like `[id]`, is plain."""
    names = pattern.split("/")
    for index, name in enumerate(names):
        is_special = not _SPECIAL.isdisjoint(name)
        if is_special and not os.path.lexists(context.workspace / "/".join(names[: index + 1])):
            return "".join(f"{each}/" for each in names[:index]), "/".join(names[index:])
    return pattern, ""


TOOL = Tool("glob", Glob, glob, Effect.READS, subject="pattern")
