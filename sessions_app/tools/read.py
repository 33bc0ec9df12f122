"""The read tool."""

import heapq
import io
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated

from msgspec import Meta
from msgspec.structs import replace

from sessions_app.tools import disk, output
from sessions_app.tools.context import RESULT_LIMIT, Context, ToolError, count
from sessions_app.tools.tool import Arguments, FilePath, Tool
from sessions_app.values import ToolResult
from sessions_app.vocabulary import Effect

_LINE_LIMIT = 2000
_FOLDER_LIMIT = 100_000
_NUMBERED = "{0}\t{1}"


class Read(Arguments, frozen=True):
    """Read a text file, or list a folder. Each line comes after its number and a tab, which are
    not part of the file."""

    path: FilePath
    offset: Annotated[int, Meta(ge=0, description="The first line to read, counted from 1.")] = 1
    limit: Annotated[int, Meta(ge=1, description="The most lines to read.")] = 2000


def read(call: Read, context: Context) -> ToolResult:
    if output.NAME.fullmatch(call.path):
        return _page(_output_lines(call.path, context), call, _NUMBERED)
    path = context.locate(call.path, only_to_read=True)
    if path.is_dir():
        return _page(_entries(path), call, "{1}")
    with disk.open_text(path) as (text, found):
        page = _page(_clipped_lines(text, context), call, _NUMBERED)
    return replace(page, path=context.name(path), digest=found.digest)


def _output_lines(name: str, context: Context) -> Iterator[str]:
    """A long line goes on in the next, since no other tool could show the rest of it."""
    text = context.memory.output_named(name)
    if text is None:
        raise ToolError("no such output", f"No command of this session left {name}.")
    lines = io.StringIO(text, newline="\n")
    while piece := lines.readline(_LINE_LIMIT):
        yield piece.rstrip("\r\n")


def _entries(folder: Path) -> list[str]:
    with disk.inside(folder) as descriptor, os.scandir(descriptor) as entries:
        names = (entry.name + "/" * entry.is_dir(follow_symlinks=False) for entry in entries)
        return heapq.nsmallest(_FOLDER_LIMIT, names)


def _clipped_lines(text: io.TextIOBase, context: Context) -> Iterator[str]:
    while not context.cancelled.is_set() and (start := text.readline(_LINE_LIMIT)):
        piece, omitted = start, 0
        while piece and not piece.endswith("\n") and not context.cancelled.is_set():
            piece = text.readline(1 << 16)
            omitted += len(piece.rstrip("\r\n"))
        note = f" [{count(omitted, 'more character')} in this line]" if omitted else ""
        yield start.rstrip("\r\n") + note


def _page(lines: Iterable[str], call: Read, layout: str) -> ToolResult:
    rows: list[str] = []
    size = number = 0
    for number, line in enumerate(lines, 1):
        if number < call.offset:
            continue
        row = layout.format(number, line) + "\n"
        size += len(row)
        if len(rows) == call.limit or size > RESULT_LIMIT:
            more = f"[There is more. Continue with offset {number}.]"
            return ToolResult(
                True, "".join(rows) + more, f"lines {number - len(rows)}-{number - 1}"
            )
        rows.append(row)
    if number and not rows:
        raise ToolError("past the end", f"{call.path} has only {count(number, 'line')}.")
    return ToolResult(True, "".join(rows) or f"[{call.path} is empty.]", count(len(rows), "line"))


TOOL = Tool("read", Read, read, Effect.READS, subject="path")
