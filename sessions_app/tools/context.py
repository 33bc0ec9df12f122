"""What a running tool is given, and how it says no."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from threading import Event

from sessions_app.text import clip
from sessions_app.tools.sandbox.bounds import Bounds
from sessions_app.tools.sandbox.layout import Access, Layout

RESULT_LIMIT = 30_000
_PATH_LIMIT = 4096
_SURROGATE = re.compile("[\ud800-\udfff]")
# A shell, Windows or a browser would find another file by these than the system does here.
_MISLEADING = re.compile(r"^(~\w*|\$\{?[A-Z_]+\}?|[A-Za-z]+:)(/|$)|\\|^\s|\s$")


@dataclass(frozen=True)
class Kept:
    """The next of a long output."""

    # Each is an offset in the output, and the bytes from there.
    pieces: list[tuple[int, bytes]]
    # Of all that was printed so far, kept or not.
    size: int
    lines: int


class ToolError(Exception):
    """An ordinary failure: a few words for the card, and a sentence for the model."""

    def __init__(self, summary: str, message: str) -> None:
        super().__init__(message)
        self.summary = summary


class Memory:
    """A tool's way to its session's record. This one, for a call outside a session, has none."""

    def digest_of(self, name: str) -> str:
        """Of the file as the model last read or changed it. Empty if it never did."""
        return ""

    def output_named(self, name: str) -> str | None:
        return None

    def keep_output(self, kept: Kept) -> None:
        """Returns at once."""

    def keep_blocked(self, hosts: list[str]) -> None:
        """All that the sandbox has refused so far, in case the call is cut off. Returns at once."""


@dataclass(frozen=True)
class Context:
    workspace: Path
    hidden_env: frozenset[str]
    on_output: Callable[[str], None]
    cancelled: Event = field(default_factory=Event)
    memory: Memory = field(default_factory=Memory)
    # The preview that a person was shown, if there was one. No other change may be made.
    approved_diff: str = ""
    # None where the sandbox is off.
    bounds: Bounds | None = None

    def locate(self, path: str, only_to_read: bool = False) -> Path:
        """The real place that `path` names: in the workspace, or within the sandbox's bounds."""
        if len(path) > _PATH_LIMIT:
            raise ToolError("path too long", f"A path can have {_PATH_LIMIT:,} characters at most.")
        root = self.workspace.resolve()
        given = system_text(path, "path")
        if _MISLEADING.search(given) and not os.path.lexists(root / given):
            raise ToolError(
                "not a plain path",
                f"{clip(path, 200)!r} is not a plain path. Give it from {root}, with forward "
                "slashes, and with no ~, variable or space around it.",
            )
        found = Path(os.path.realpath(root / given))
        # Resolving gives up at a loop, and leaves that link and all after it unresolved.
        if any(step.is_symlink() for step in (found, *found.parents)):
            raise ToolError("link loop", f"{clip(path, 200)} leads through a loop of links.")
        if self.bounds:
            self._require_within_bounds(found, clip(path, 200), only_to_read)
        elif not found.is_relative_to(root):
            raise ToolError(
                "outside the workspace", f"{clip(path, 200)} is outside the workspace, {root}."
            )
        return found

    def name(self, located: Path) -> str:
        """From the workspace, or absolute for a place outside it."""
        root = self.workspace.resolve()
        return str(located.relative_to(root) if located.is_relative_to(root) else located)

    @cached_property
    def layout(self) -> Layout:
        from sessions_app.tools.sandbox import launching

        assert self.bounds
        return launching.layout_for(self.bounds)

    def _require_within_bounds(self, found: Path, shown: str, only_to_read: bool) -> None:
        access = self.layout.access_to(found)
        if access is Access.NONE:
            raise ToolError(
                "outside the sandbox",
                f"{shown} is outside what the sandbox lets a file tool reach. "
                f"The workspace is {self.workspace}. For the sandbox's own /tmp, use the shell.",
            )
        if access is Access.READ and not only_to_read:
            raise ToolError("read-only in the sandbox", f"{shown} is read-only in the sandbox.")


def encodable(text: str) -> str:
    return _SURROGATE.sub("\ufffd", text)


def system_text(text: str, what: str) -> str:
    """`text` as the operating system can take it."""
    if "\0" in text:
        raise ToolError(f"NUL in the {what}", f"A {what} cannot hold a NUL character.")
    return encodable(text)


def count(number: int, one: str, many: str = "") -> str:
    return f"{number:,} {one if number == 1 else many or one + 's'}"
