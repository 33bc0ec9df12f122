"""Keeps a streaming reply readable, at a cost that does not grow with its length.

The page holds three things: finished blocks, rendered once; the whole lines of the current block,
rendered again as it gains more; and the tail, to which deltas are appended as plain text.
"""

import re
from typing import NamedTuple

from dashboard.pages.markup import MAX_MARKDOWN_CHARACTERS, Plain, markdown, plain

# A longer block is closed early, and is made whole again when its part ends.
MAX_DRAFT_CHARACTERS = 2000
# An indented line would read as code without the lines above it, so it gets more room.
MAX_INDENTED_DRAFT_CHARACTERS = 4 * MAX_DRAFT_CHARACTERS
_FENCE = re.compile(r"\s*(`{3,}(?=[^`]*$)|~{3,})")
_TABLE_RULE = re.compile(r"[|: \t]*+-[-|: \t]*+\n")


class Layout(NamedTuple):
    # To append to the finished blocks.
    finished: str
    draft: str
    tail: str
    tail_is_code: bool


class Prose:
    def __init__(self) -> None:
        self._unread: list[str] = []
        self._size = 0
        self._block: list[str] = []
        self._block_size = 0
        self._fence = ""
        # Where the open fence begins in the block.
        self._fence_at = 0
        # The two heading lines of the table that the last line was in.
        self._table_head = ""
        # The same, if the block began in the middle of that table.
        self._carried_head = ""
        self._gave_up = False
        self.has_new_lines = False

    def add(self, text: str) -> None:
        if not self._gave_up:
            self._unread.append(text)
            self._size += len(text)
            self.has_new_lines = self.has_new_lines or "\n" in text

    def lay_out(self) -> Layout | None:
        """None while the tail shows the new lines well enough: in code, or after giving up.

        It waits for a helper process, so keep it off the event loop.
        """
        unread, self.has_new_lines = "".join(self._unread), False
        if self._gave_up:
            return None
        if self._size > MAX_MARKDOWN_CHARACTERS:
            self._gave_up = True
            return Layout(plain(""), "", "".join([*self._block, unread]), False)
        *lines, rest = unread.split("\n")
        self._unread = [rest]
        finished: list[str] = []
        head_of_finished, stayed_in_code = self._carried_head, bool(self._fence)
        for line in lines:
            self._take(f"{line}\n", finished)
            stayed_in_code = stayed_in_code and bool(self._fence)
        if stayed_in_code:
            return None
        draft = self._block[: self._fence_at] if self._fence else self._block
        code = self._block[self._fence_at + 1 :] if self._fence else []
        return Layout(
            self._render(head_of_finished, finished),
            self._render(self._carried_head, draft),
            "".join([*code, rest]),
            bool(self._fence),
        )

    def _render(self, table_head: str, lines: list[str]) -> str:
        if not lines:
            return ""
        html = markdown("".join([table_head, *lines]))
        if isinstance(html, Plain):
            self._gave_up = True
        # The page moves the rows of such a table into the one before it.
        return html.replace("<table", "<table data-continues", 1) if table_head else html

    def _take(self, line: str, finished: list[str]) -> None:
        if not self._fence:
            before = self._block[-1] if self._block else ""
            if "|" not in line:
                self._table_head = ""
            elif not self._table_head and "|" in before and _TABLE_RULE.fullmatch(line):
                self._table_head = before + line
                self._append(line)
                return
            if before and self._ends_block(before, line):
                finished += self._block
                self._block, self._block_size, self._carried_head = [], 0, self._table_head
        self._append(line)
        marker = match[1] if (match := _FENCE.match(line)) else ""
        if self._fence:
            if marker.startswith(self._fence) and line.strip() == marker:
                self._fence = ""
        elif marker:
            self._fence, self._fence_at = marker, len(self._block) - 1

    def _append(self, line: str) -> None:
        self._block.append(line)
        self._block_size += len(line)

    def _ends_block(self, before: str, line: str) -> bool:
        if line[0].isspace():
            return self._block_size > MAX_INDENTED_DRAFT_CHARACTERS
        return before.isspace() or self._block_size > MAX_DRAFT_CHARACTERS
