"""Keeps a streaming reply readable, at a cost that does not grow with its length.

The page holds three things: finished blocks, rendered once; the whole lines of the current block,
rendered again as it gains more; and the tail, to which deltas are appended as plain text.
"""

import re
from typing import NamedTuple

from dashboard.pages.markup import markdown

# A longer block is closed early, and is made whole again when its part ends.
MAX_DRAFT_CHARACTERS = 2000
_FENCE = re.compile(r"\s*(`{3,}(?=[^`]*$)|~{3,})")


class Layout(NamedTuple):
    # To append to the finished blocks.
    finished: str
    draft: str
    tail: str
    tail_is_code: bool


class Prose:
    def __init__(self) -> None:
        self._unread: list[str] = []
        self._block: list[str] = []
        self._block_size = 0
        self._fence = ""
        # Where the open fence begins in the block.
        self._fence_at = 0
        self.has_new_lines = False

    def add(self, text: str) -> None:
        self._unread.append(text)
        self.has_new_lines = self.has_new_lines or "\n" in text

    def lay_out(self) -> Layout | None:
        """None while a code block merely gains lines: the tail shows those well enough."""
        *lines, rest = "".join(self._unread).split("\n")
        self._unread, self.has_new_lines = [rest], False
        finished: list[str] = []
        stayed_in_code = bool(self._fence)
        for line in lines:
            self._take(f"{line}\n", finished)
            stayed_in_code = stayed_in_code and bool(self._fence)
        if stayed_in_code:
            return None
        draft = self._block[: self._fence_at] if self._fence else self._block
        code = self._block[self._fence_at + 1 :] if self._fence else []
        return Layout(
            markdown("".join(finished)) if finished else "",
            markdown("".join(draft)) if draft else "",
            "".join([*code, rest]),
            bool(self._fence),
        )

    def _take(self, line: str, finished: list[str]) -> None:
        self._block.append(line)
        self._block_size += len(line)
        marker = match[1] if (match := _FENCE.match(line)) else ""
        if self._fence:
            if marker.startswith(self._fence) and line.strip() == marker:
                self._fence = ""
        elif marker:
            self._fence, self._fence_at = marker, len(self._block) - 1
        if not self._fence and (not line.strip() or self._block_size > MAX_DRAFT_CHARACTERS):
            finished += self._block
            self._block, self._block_size = [], 0
