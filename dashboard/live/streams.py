"""The text of a session's open parts, as the tabs of one room have it.

It goes as JSON, `{"text": [step, ...]}`, and touches no template. The steps are:

    ["add", part, text]                                append to the part's tail
    ["lay", part, finished, draft, tail, tail_is_code]  see `dashboard.live.prose`
    ["clear", part]                                    empty it; all its text follows
"""

import asyncio
import re
from typing import Any

from dashboard.live.prose import Layout, Prose
from dashboard.live.shared import FORMATTING
from dashboard.pages.markup import without_terminal_codes

MAX_OUTPUT_CHARACTERS = 8000
_UNFINISHED_CODE = re.compile(r"\x1b(\[[ -?]{0,40})?\Z")

Step = list[Any]


class OutputStream:
    """The end of what a running tool has printed."""

    has_new_lines = False

    def __init__(self, part_id: str) -> None:
        self._part_id = part_id
        self._end = ""
        # A colour code may be split between two deltas.
        self._held = ""

    def add(self, text: str) -> Step:
        text = self._held + text[-MAX_OUTPUT_CHARACTERS:]
        self._held = code[0] if (code := _UNFINISHED_CODE.search(text)) else ""
        text = without_terminal_codes(text.removesuffix(self._held))
        self._end = (self._end + text)[-MAX_OUTPUT_CHARACTERS:]
        return ["add", self._part_id, text]

    def so_far(self) -> list[Step]:
        return [["clear", self._part_id], ["add", self._part_id, self._end]]

    async def lay_out(self) -> list[Step]:
        return []


class ProseStream:
    """Markdown. Deltas go out at once, while a thread lays out the lines that they completed."""

    def __init__(self, part_id: str) -> None:
        self._part_id = part_id
        self._prose = Prose()
        self._finished: list[str] = []
        self._last = Layout("", "", "", False)
        # The tail's pieces that `_prose` has been given, and those that it has not.
        self._tail: list[str] = []
        self._unread: list[str] = []
        self.has_new_lines = False

    def add(self, text: str) -> Step:
        self._unread.append(text)
        self.has_new_lines = self.has_new_lines or "\n" in text
        return ["add", self._part_id, text]

    def so_far(self) -> list[Step]:
        return [["clear", self._part_id], self._step("".join(self._finished))]

    async def lay_out(self) -> list[Step]:
        """Send the result before anything else is awaited: it holds all the text until now."""
        text, self._unread, self.has_new_lines = "".join(self._unread), [], False
        self._tail.append(text)
        self._prose.add(text)
        layout = await asyncio.get_running_loop().run_in_executor(FORMATTING, self._prose.lay_out)
        if layout is None:
            return []
        self._finished.append(layout.finished)
        self._last, self._tail = layout, [layout.tail]
        return [self._step(layout.finished)]

    def _step(self, finished: str) -> Step:
        tail = "".join([*self._tail, *self._unread])
        return ["lay", self._part_id, finished, self._last.draft, tail, self._last.tail_is_code]


Stream = OutputStream | ProseStream
