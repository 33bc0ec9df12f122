"""glob and grep. They run in a process, because nothing else can stop a runaway pattern."""

import json

from sessions_app.values import ToolResult
from workers.tools import finder
from workers.tools.context import RESULT_LIMIT, Context, ToolError, count, system_text
from workers.tools.process import PYTHON, supervise
from workers.tools.specs import Glob, Grep

SEARCH_SECONDS = 30.0
_PATTERN_LIMIT = 10_000


def glob(call: Glob, context: Context) -> ToolResult:
    # The folders before the first wildcard are a path like any other.
    folders = system_text(call.pattern, "pattern").split("/")
    fixed = next(
        (index for index, name in enumerate(folders) if set(name) & set("*?[{")), len(folders) - 1
    )
    start = context.locate("".join(f"{name}/" for name in folders[:fixed]))
    rows, note = _find("glob", "/".join(folders[fixed:]), context.name(start), context)
    return _result(rows, note, count(len(rows), "file"))


def grep(call: Grep, context: Context) -> ToolResult:
    start = context.locate(call.path)
    start.stat()
    rows, note = _find("grep", call.pattern, context.name(start), context)
    return _result(rows, note, count(len(rows), "match", "matches"))


def _find(kind: str, pattern: str, start: str, context: Context) -> tuple[list[str], str]:
    if len(pattern) > _PATTERN_LIMIT:
        raise ToolError("bad pattern", f"A pattern can have {_PATTERN_LIMIT:,} characters at most.")
    printed = bytearray()
    ended = supervise(
        [*PYTHON, finder.__file__, json.dumps([kind, pattern, start, RESULT_LIMIT])],
        folder=context.workspace,
        env={},
        seconds=SEARCH_SECONDS,
        cancelled=context.cancelled,
        on_bytes=printed.extend,
    )
    text = printed.decode(errors="replace")
    if ended.status is None:
        raise ToolError(
            f"timed out after {SEARCH_SECONDS:g} s",
            f"{text}[The search timed out. Use a simpler pattern or a narrower path.]",
        )
    if ended.status == finder.BAD_PATTERN:
        raise ToolError("bad pattern", f"The pattern is not valid: {text.strip()}.")
    if ended.status not in (0, finder.MORE):
        raise RuntimeError(f"The finder ended with status {ended.status}: {text[-2000:]}")
    more = "[There are more. Narrow the search to see them.]" if ended.status else ""
    return text.split("\n")[:-1], more


def _result(rows: list[str], note: str, found: str) -> ToolResult:
    output = "".join(f"{row}\n" for row in rows) + note
    return ToolResult(True, output or "[Nothing matches.]", f"first {found}" if note else found)
