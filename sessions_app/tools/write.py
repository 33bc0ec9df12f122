"""The write tool."""

import re
from collections import defaultdict, deque
from contextlib import suppress

from sessions_app.tools import disk
from sessions_app.tools.changing import Proposal, changed_since, encoded
from sessions_app.tools.context import Context, ToolError, count, encodable
from sessions_app.tools.tool import Arguments, FilePath, Tool
from sessions_app.values import ToolResult


class Write(Arguments, frozen=True):
    """Create a file, or replace all of it. Missing folders are created. A file that is replaced
    keeps its encoding and its line endings."""

    path: FilePath
    content: str


def write(call: Write, context: Context) -> ToolResult:
    proposal = _propose(call, context)
    return proposal.save("Replaced" if proposal.found else "Created", context)


def preview(call: Write, context: Context) -> str:
    return _propose(call, context).preview


def _propose(call: Write, context: Context) -> Proposal:
    path = context.locate(call.path)
    name, content = context.name(path), encodable(call.content)
    if call.path.endswith("/"):
        raise ToolError("not a file", f"{name}/ names a folder. Add the file's name.")
    if not path.exists():
        return Proposal(path, name, None, None, content, content.encode())
    found = disk.load(path)
    if context.memory.digest_of(name) not in ("", found.digest):
        raise changed_since("read", name)
    if found.size <= disk.EDIT_LIMIT and (encoding := disk.encoding_of(found.data)):
        with suppress(UnicodeDecodeError):
            before = encoding.decode(found.data)
            text = _with_endings_of(before, content.removeprefix("\ufeff" * bool(encoding.mark)))
            data = encoded(name, found, encoding, before, text)
            return Proposal(path, name, found, before, text, data)
    unshown = f"[{count(found.size, 'byte')}, not shown. Fingerprint {found.digest[:12]}]\n"
    return Proposal(path, name, found, unshown, content, content.encode())


def _with_endings_of(before: str, content: str) -> str:
    """`read` hides line endings. A line that stays keeps its own, and a new one gets the usual."""
    if "\r\n" not in before or "\r\n" in content:
        return content
    endings: dict[str, deque[str]] = defaultdict(deque)
    *pieces, _ = re.split("(\r?\n)", before)
    for line, ending in zip(pieces[::2], pieces[1::2], strict=True):
        endings[line].append(ending)
    usual = "\r\n" if 2 * before.count("\r\n") >= before.count("\n") else "\n"
    *lines, last = content.split("\n")
    ended = (line + (endings[line].popleft() if endings.get(line) else usual) for line in lines)
    return "".join(ended) + last


TOOL = Tool("write", Write, write, subject="path", preview=preview, always="edits")
