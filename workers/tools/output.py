"""A command's output, capped while it is read."""

import codecs
from collections.abc import Callable

from sessions_app.text import storable
from workers.tools.context import RESULT_LIMIT

SKIPPING = "\n[More output is being skipped here. Its end is shown when the command finishes.]\n"
_HALF = RESULT_LIMIT // 2
_CONTINUATION_BYTES = bytes(range(0x80, 0xC0))
_Decoder = codecs.getincrementaldecoder("utf-8")


class Output:
    def __init__(self, on_output: Callable[[str], None]) -> None:
        self._on_output = on_output
        self._live = _Decoder("replace")
        self._head = bytearray()
        self._tail = b""
        self._size = 0

    def add(self, data: bytes) -> None:
        if shown := data[: RESULT_LIMIT - len(self._head)]:
            self._head += shown
            if text := self._live.decode(shown):
                self._on_output(storable(text))
        if self._size <= RESULT_LIMIT < self._size + len(data):
            self._on_output(SKIPPING)
        self._size += len(data)
        self._tail = (self._tail + data[-_HALF:])[-_HALF:]

    def text(self) -> str:
        if self._size <= RESULT_LIMIT:
            return self._head.decode(errors="replace")
        # Both cuts move to a character's edge.
        decoder = _Decoder("replace")
        head = decoder.decode(self._head[:_HALF])
        tail = self._tail[:3].lstrip(_CONTINUATION_BYTES) + self._tail[3:]
        omitted = self._size - (_HALF - len(decoder.getstate()[0])) - len(tail)
        return f"{head}\n[{omitted:,} bytes omitted]\n{tail.decode(errors='replace')}"
