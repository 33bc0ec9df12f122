"""Runs a search in a process, because nothing else can stop a runaway pattern."""

import json
import sys
from pathlib import Path

from sessions_app.tools.context import RESULT_LIMIT, Context, ToolError, count
from sessions_app.tools.process import PYTHON, supervise
from sessions_app.values import ToolResult

SEARCH_SECONDS = 30.0
_PATTERN_LIMIT = 10_000

# The finder's exit statuses, besides 0.
BAD_PATTERN = 3
MORE = 4
ONLY_IGNORED = 5

_NOTES = {
    0: "",
    MORE: "[There are more. Narrow the search to see them.]",
    ONLY_IGNORED: "[Nothing matches outside what .gitignore names. Give its path to search that.]",
}
_PROGRAM = (
    "import sys; sys.path[:] = sys.argv[2:]; "
    "from sessions_app.tools.finder import main; sys.exit(main())"
)


def find(kind: str, pattern: str, start: Path, context: Context, one: str, many: str) -> ToolResult:
    """`one` and `many` are the words for what is found."""
    if len(pattern) > _PATTERN_LIMIT:
        raise ToolError("bad pattern", f"A pattern can have {_PATTERN_LIMIT:,} characters at most.")
    hidden = [context.name(path) for path in context.layout.hidden] if context.bounds else []
    request = json.dumps([kind, pattern, context.name(start), RESULT_LIMIT, hidden])
    # Made absolute here, so that the finder imports what this process does, not the workspace's.
    modules = [str(Path(folder).absolute()) for folder in sys.path]
    printed = bytearray()
    status = supervise(
        [*PYTHON, "-c", _PROGRAM, request, *modules],
        folder=context.workspace,
        env={},
        seconds=SEARCH_SECONDS,
        cancelled=context.cancelled,
        on_bytes=printed.extend,
    ).status
    text = printed.decode(errors="replace")
    if status is None:
        raise ToolError(
            f"timed out after {SEARCH_SECONDS:g} s",
            f"{text}[The search timed out. Use a simpler pattern or a narrower path.]",
        )
    if status == BAD_PATTERN:
        raise ToolError("bad pattern", f"The pattern is not valid: {text.strip()}.")
    if status not in _NOTES:
        raise RuntimeError(f"The finder ended with status {status}: {text[-2000:]}")
    found = count(text.count("\n"), one, many)
    output = text + _NOTES[status] or "[Nothing matches.]"
    return ToolResult(True, output, f"first {found}" if status == MORE else found)
