"""What a running tool is given, and how it says no."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from threading import Event

from sessions_app.text import clip

RESULT_LIMIT = 30_000
_SURROGATE = re.compile("[\ud800-\udfff]")


class ToolError(Exception):
    """An ordinary failure: a few words for the card, and a sentence for the model."""

    def __init__(self, summary: str, message: str) -> None:
        super().__init__(message)
        self.summary = summary


@dataclass(frozen=True)
class Context:
    workspace: Path
    hidden_env: frozenset[str]
    on_output: Callable[[str], None]
    cancelled: Event = field(default_factory=Event)

    def locate(self, path: str) -> Path:
        """The real place that `path` names, which must lie inside the workspace."""
        root = self.workspace.resolve()
        found = Path(os.path.realpath(root / system_text(path, "path")))
        # Resolving gives up at a loop, and leaves that link and all after it unresolved.
        if any(step.is_symlink() for step in (found, *found.parents)):
            raise ToolError("link loop", f"{clip(path, 200)} leads through a loop of links.")
        if not found.is_relative_to(root):
            raise ToolError(
                "outside the workspace", f"{clip(path, 200)} is outside the workspace, {root}."
            )
        return found

    def name(self, located: Path) -> str:
        return str(located.relative_to(self.workspace.resolve()))


def encodable(text: str) -> str:
    return _SURROGATE.sub("\ufffd", text)


def system_text(text: str, what: str) -> str:
    """`text` as the operating system can take it."""
    if "\0" in text:
        raise ToolError(f"NUL in the {what}", f"A {what} cannot hold a NUL character.")
    return encodable(text)


def count(number: int, one: str, many: str = "") -> str:
    return f"{number:,} {one if number == 1 else many or one + 's'}"
