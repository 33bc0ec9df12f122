"""The edit tool."""

import re
from typing import Annotated

from msgspec import Meta

from sessions_app.tools import disk
from sessions_app.tools.changing import Proposal, encoded, wrong_encoding
from sessions_app.tools.context import Context, ToolError, encodable
from sessions_app.tools.tool import Arguments, FilePath, Tool
from sessions_app.values import ToolResult

_NEWLINE = re.compile(r"\r?\n")


class Edit(Arguments, frozen=True):
    """Replace one piece of text in a file."""

    path: FilePath
    old: Annotated[str, Meta(min_length=1, description="Exact text that occurs exactly once.")]
    new: Annotated[str, Meta(description="The text to put in its place.")]


def edit(call: Edit, context: Context) -> ToolResult:
    proposal = _propose(call, context)
    assert proposal.found
    # An edit keeps what others wrote meanwhile. A later `write` must not count that as seen.
    is_known = context.memory.digest_of(proposal.name) in ("", proposal.found.digest)
    return proposal.save("Edited", context, is_known)


def preview(call: Edit, context: Context) -> str:
    return _propose(call, context).preview


def _propose(call: Edit, context: Context) -> Proposal:
    path = context.locate(call.path)
    name, found = context.name(path), disk.load(path)
    if found.size > disk.EDIT_LIMIT:
        raise ToolError("too large", f"{name} is over {disk.EDIT_LIMIT >> 20} MiB. Use the shell.")
    encoding = disk.require_text(found, name)
    try:
        before = encoding.decode(found.data)
    except UnicodeError:
        raise wrong_encoding(name, f"is not valid {encoding.name}") from None
    after = _replace(before, call)
    if after == before:
        raise ToolError("no change", "`old` and `new` are the same, so nothing was changed.")
    return Proposal(path, name, found, before, after, encoded(name, found, encoding, before, after))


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


TOOL = Tool("edit", Edit, edit, subject="path", preview=preview, always="edits")
