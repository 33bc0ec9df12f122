"""The grep tool."""

from typing import Annotated

from msgspec import Meta

from sessions_app.tools import search
from sessions_app.tools.context import Context
from sessions_app.tools.tool import Arguments, Tool
from sessions_app.values import ToolResult
from sessions_app.vocabulary import Effect


class Grep(Arguments, frozen=True):
    """Search text files. Each match is returned as path:line:text. What .gitignore names is left
    out, unless `path` names it."""

    pattern: Annotated[str, Meta(min_length=1, description="A Python regular expression.")]
    path: Annotated[str, Meta(description="A file or folder in the workspace.")] = "."


def grep(call: Grep, context: Context) -> ToolResult:
    start = context.locate(call.path, only_to_read=True)
    start.stat()
    return search.find("grep", call.pattern, start, context, "match", "matches")


TOOL = Tool("grep", Grep, grep, Effect.READS, subject="pattern")
