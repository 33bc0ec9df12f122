"""Claude Code's edits, as unified diffs."""

from sessions_app.mirrors.claude_code.rows import count, string
from sessions_app.mirrors.transcripts.reading import Row
from sessions_app.text import clip
from sessions_app.tools.diff import DIFF_LIMIT, diff

EDITING_TOOLS = frozenset({"Edit", "MultiEdit", "NotebookEdit", "Write"})


def proposed(given: Row) -> str:
    """From a call's arguments alone, which do not say where in the file the text stands."""
    edits = given.get("edits")
    lines = []
    for edit in edits if isinstance(edits, list) else [given]:
        added = string(edit, "new_string") or string(edit, "content") or string(edit, "new_source")
        for sign, text in (("-", string(edit, "old_string")), ("+", added)):
            lines += [sign + line for line in text.removesuffix("\n").split("\n") if text]
    if given.get("replace_all") is True:
        lines.insert(0, "@@ wherever this text stands @@")
    elif "content" in given:
        lines.insert(0, "\\ This takes the place of all that the file holds, if it exists.")
    return "\n".join(lines)


def made(result: Row) -> str:
    """From a `toolUseResult`. Empty if that holds no patch, as in a subagent's transcript."""
    name, hunks = string(result, "filePath").lstrip("/"), result.get("structuredPatch")
    if result.get("type") == "create":
        return diff(name, None, string(result, "content")).text
    if not hunks:
        return ""
    lines = [f"--- a/{name}", f"+++ b/{name}"]
    for hunk in hunks:
        old, new = (
            f"{count(hunk, f'{s}Start')},{count(hunk, f'{s}Lines')}" for s in ("old", "new")
        )
        lines += [f"@@ -{old} +{new} @@", *hunk["lines"]]
    return clip("\n".join(lines) + "\n", DIFF_LIMIT)
