"""A command's output goes three ways: to open pages, to the record, and in short to the model."""

import codecs
import hashlib
import math
import re
import time
from collections.abc import Callable

from sessions_app.text import storable
from sessions_app.tools.context import RESULT_LIMIT, Kept, count

# The record keeps this much of an output's start, and of a longer one also the end.
KEPT_START = 16 << 20
KEPT_END = 256 << 10
# By which `read` finds a kept output.
NAME = re.compile("output:[0-9a-f]{12}")
SKIPPING = "\n[The live view skips ahead here.]\n"

_FLUSH_SECONDS = 0.25
_FLUSH_BYTES = 1 << 20
_HALF = RESULT_LIMIT // 2
# The live view is sent this much times the root of the seconds, which is 6 MB in a day.
_LIVE_RATE = 20_000
# A skip lands at least a screenful before the end, and no more than a card holds.
_LIVE_LEAST, _LIVE_MOST = 1000, 8000
_CONTINUATION_BYTES = bytes(range(0x80, 0xC0))
_Decoder = codecs.getincrementaldecoder("utf-8")


class Output:
    def __init__(
        self, on_output: Callable[[str], None], keep: Callable[[Kept], None] = lambda kept: None
    ) -> None:
        self._live, self._keep = _Live(on_output), keep
        self._head = bytearray()
        self._tail = b""
        self._size = self._newlines = self._kept_size = 0
        self._hash = hashlib.sha256()
        self._unkept_start, self._unkept_end = bytearray(), bytearray()
        self._flushed_at = time.monotonic()

    @property
    def name(self) -> str:
        """Equal outputs get equal names, so that a model going round in circles is noticed."""
        return name_from(self._hash.hexdigest()) if self._size > RESULT_LIMIT else ""

    @property
    def lines(self) -> int:
        return self._newlines + (self._tail[-1:] not in (b"", b"\n"))

    def add(self, data: bytes) -> None:
        self._live.add(data)
        self._head += data[: RESULT_LIMIT - len(self._head)]
        self._tail = (self._tail + data[-_HALF:])[-_HALF:]
        room = max(0, KEPT_START - self._size)
        self._unkept_start += data[:room]
        self._unkept_end += data[room:]
        del self._unkept_end[:-KEPT_END]
        self._size += len(data)
        self._newlines += data.count(b"\n")
        self._hash.update(data)
        is_due = time.monotonic() - self._flushed_at >= _FLUSH_SECONDS
        if is_due or len(self._unkept_start) >= _FLUSH_BYTES:
            self._flush(is_last=False)

    def flush(self) -> None:
        """The command has ended."""
        self._flush(is_last=True)

    def _flush(self, is_last: bool) -> None:
        self._flushed_at = time.monotonic()
        # A short output needs no keeping: the result holds all of it.
        if self._size > max(RESULT_LIMIT, self._kept_size):
            start, end = bytes(self._unkept_start), bytes(self._unkept_end)
            pieces = [(self._kept_size, start), (self._size - len(end), end)]
            self._keep(Kept([piece for piece in pieces if piece[1]], self._size, self.lines))
            self._kept_size = self._size
            self._unkept_start, self._unkept_end = bytearray(), bytearray()
        self._live.catch_up(is_last)

    def text(self) -> str:
        if self._size <= RESULT_LIMIT:
            return overwritten(self._head.decode(errors="replace"))
        # Both cuts move to a character's edge.
        decoder = _Decoder("replace")
        head = decoder.decode(self._head[:_HALF])
        tail = _from_a_character(self._tail)
        omitted = self._size - (_HALF - len(decoder.getstate()[0])) - len(tail)
        rest = how_to_read(self.name, self.lines, offset=head.count("\n") + 1)
        end = tail.decode(errors="replace")
        return overwritten(f"{head}\n[{omitted:,} bytes omitted]\n{rest}\n{end}")


class _Live:
    """Pages hold all that they are sent, so a flood is thinned out to glimpses of its end."""

    def __init__(self, on_output: Callable[[str], None]) -> None:
        self._on_output = on_output
        self._decoder = _Decoder("replace")
        self._began = time.monotonic()
        self._sent = 0
        self._waiting = b""
        self._is_skipping = False

    def add(self, data: bytes) -> None:
        at_once = 0 if self._waiting else max(0, RESULT_LIMIT - self._sent)
        self._send(data[:at_once])
        waiting = self._waiting + data[at_once:]
        self._is_skipping |= len(waiting) > _LIVE_MOST
        self._waiting = waiting[-_LIVE_MOST:]

    def catch_up(self, is_last: bool) -> None:
        allowed = RESULT_LIMIT + _LIVE_RATE * math.sqrt(time.monotonic() - self._began)
        room = _LIVE_MOST if is_last else int(allowed) - self._sent
        if not self._waiting or room < min(len(self._waiting), _LIVE_LEAST):
            return
        shown = self._waiting[-room:]
        if self._is_skipping or len(shown) < len(self._waiting):
            self._decoder.reset()
            shown = SKIPPING.encode() + _from_a_character(shown)
        self._send(shown)
        self._waiting, self._is_skipping = b"", False

    def _send(self, data: bytes) -> None:
        self._sent += len(data)
        if text := self._decoder.decode(data):
            self._on_output(storable(text))


def _from_a_character(data: bytes) -> bytes:
    return data[:3].lstrip(_CONTINUATION_BYTES) + data[3:]


def name_from(hex_digits: str) -> str:
    return f"output:{hex_digits[-12:]}"


def how_to_read(name: str, lines: int, offset: int = 1) -> str:
    call = f'read {{"path": "{name}", "offset": {offset}}}'
    return f"[The output has {count(lines, 'line')}. To page through it: {call}]"


def overwritten(text: str) -> str:
    """As a terminal leaves it: what follows a carriage return replaces the line so far."""
    if "\r" not in text:
        return text
    return "\n".join(line[line.rstrip("\r").rfind("\r") + 1 :] for line in text.split("\n"))
