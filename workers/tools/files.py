"""read, write and edit."""

import heapq
import io
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from sessions_app.values import ToolResult
from workers.tools import disk
from workers.tools.context import RESULT_LIMIT, Context, ToolError, count, encodable
from workers.tools.diff import diff
from workers.tools.specs import Edit, Read, Write

EDIT_LIMIT = 8 << 20
_LINE_LIMIT = 2000
_FOLDER_LIMIT = 100_000
_NEWLINE = re.compile(r"\r?\n")


def read(call: Read, context: Context) -> ToolResult:
    path = context.locate(call.path)
    if path.is_dir():
        return _page(_entries(path), call, "{1}")
    with disk.open_regular(path) as file:
        encoding = _text_encoding(file.read(1 << 20), call.path)
        file.seek(len(encoding.mark))
        with io.TextIOWrapper(file, encoding.name, "replace", newline="\n") as text:
            return _page(_clipped_lines(text, context), call, "{0}\t{1}")


def _entries(folder: Path) -> list[str]:
    with os.scandir(folder) as entries:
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


def write(call: Write, context: Context) -> ToolResult:
    path = context.locate(call.path)
    name, content = context.name(path), encodable(call.content)
    before = _replaced_text(path) if path.exists() else None
    disk.save(path, content.encode())
    return _changed("Created" if before is None else "Replaced", name, before, content)


def _replaced_text(path: Path) -> str:
    data = _start_of(path)
    encoding = disk.encoding_of(data)
    if encoding is None or len(data) > EDIT_LIMIT:
        return f"[{count(path.stat().st_size, 'byte')}, not shown]\n"
    return data[len(encoding.mark) :].decode(encoding.name, "replace")


def edit(call: Edit, context: Context) -> ToolResult:
    path = context.locate(call.path)
    data = _start_of(path)
    if len(data) > EDIT_LIMIT:
        raise ToolError("too large", f"{call.path} is over {EDIT_LIMIT >> 20} MiB. Use the shell.")
    encoding = _text_encoding(data, call.path)
    try:
        before = encoding.decode(data)
        after = _replace(before, call)
        edited = encoding.encode(after)
    except UnicodeError:
        raise ToolError(
            "wrong encoding", f"The edited {call.path} would not be valid {encoding.name}."
        ) from None
    if after == before:
        raise ToolError("no change", "`old` and `new` are the same, so nothing was changed.")
    disk.save(path, edited)
    return _changed("Edited", context.name(path), before, after)


def _replace(text: str, call: Edit) -> str:
    """`read` hides line endings, so either kind matches, and new lines get the file's own."""
    plain, old = text.replace("\r\n", "\n"), encodable(call.old).replace("\r\n", "\n")
    found = plain.find(old)
    if found < 0:
        raise ToolError("no match", f"`old` is not in {call.path}. Read it and copy exactly.")
    if plain.find(old, found + 1) >= 0:
        raise ToolError(
            "several matches", f"`old` is in {call.path} more than once. Add the lines around it."
        )
    start, end = _position(text, found), _position(text, found + len(old))
    nearest = _NEWLINE.search(text, start) or _NEWLINE.search(text)
    new = _NEWLINE.sub(nearest[0] if nearest else "\n", encodable(call.new))
    return text[:start] + new + text[end:]


def _position(text: str, plain_position: int) -> int:
    """Where a position, counted with each CRLF as one character, lies in `text`."""
    position = plain_position
    for ending in re.finditer("\r\n", text):
        if ending.start() >= position:
            break
        position += 1
    return position


def _start_of(path: Path) -> bytes:
    with disk.open_regular(path) as file:
        return file.read(EDIT_LIMIT + 1)


def _text_encoding(data: bytes, name: str) -> disk.Encoding:
    if encoding := disk.encoding_of(data):
        return encoding
    raise ToolError("binary file", f"{name} is a binary file.")


def _changed(verb: str, name: str, before: str | None, after: str) -> ToolResult:
    change = diff(name, before, after)
    summary = f"+{change.added:,} -{change.removed:,}"
    return ToolResult(True, f"{verb} {name} ({summary} lines).", summary, diff=change.text)
