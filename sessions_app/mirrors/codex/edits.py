"""Codex's patches as diffs. One may change several files, so each has a heading."""

import re

from sessions_app.mirrors.codex.shapes import FileChange

_FILE = re.compile(r"^\*\*\* (Add|Update|Delete) File: (.+)$", re.MULTILINE)
_VERBS = {"add": "added", "delete": "deleted"}


def paths_in(patch: str) -> list[str]:
    return [path for _, path in _FILE.findall(patch)]


def proposed(patch: str) -> str:
    """A patch has no line numbers, and does not say what a deleted file held."""
    lines = []
    for line in patch.split("\n"):
        if named := _FILE.match(line):
            lines.append(_heading(named[1].lower(), named[2], named[2]))
        elif line.startswith(("+", "-", " ", "@@")):
            lines.append(line)
    return "\n".join(lines)


def made(changes: dict[str, FileChange], folder: str) -> str:
    lines = []
    for path, change in sorted(changes.items()):
        names = (within(folder, each) for each in (path, change.move_path or path))
        lines.append(_heading(change.type, *names))
        if change.type == "update":
            lines.append(change.unified_diff.removesuffix("\n"))
        elif change.content:
            whole = change.content.removesuffix("\n").split("\n")
            lines += (("+" if change.type == "add" else "-") + line for line in whole)
    return "\n".join(lines)


def within(folder: str, path: str) -> str:
    return path.removeprefix(f"{folder}/") if folder else path


def _heading(kind: str, old: str, new: str) -> str:
    """Shaped like a hunk's, or the page would colour it as a changed line."""
    what = f"moved to {new}" if new != old else _VERBS.get(kind, "changed")
    return f"@@ {old}, {what} @@"
