"""Reads an export of any size. Its long lists go to a temporary file, and not into memory."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from tempfile import TemporaryFile
from typing import IO, Any, Generic, TypeVar

import ijson
import msgspec
from msgspec import Struct

from sessions_app.archive import format, parsing
from sessions_app.refusals import Invalid, TooLarge
from sessions_app.text import storable

Item = TypeVar("Item", bound=Struct)
Place = tuple[str | int, ...]

MAX_ROW_BYTES = 400 * 1000**2
MAX_DEPTH = 200
_READ_BYTES = 64 * 1024
_MARK = b"\xef\xbb\xbf"
_OPENING = re.compile(rb'\s*\{\s*"format"\s*:\s*"turnwatch"')
# By the keys that lead to them.
_LONG_LISTS: dict[Place, type[Struct]] = {
    ("sessions", "turns", "attempts"): format.Attempt,
    ("sessions", "events"): format.Event,
    ("sessions", "request_blocks"): format.RequestBlock,
    ("sessions", "output_pieces"): format.OutputPiece,
    ("sessions", "file_contents"): format.FileContent,
}
_LONG_LIST_NAMES = {keys[-1] for keys in _LONG_LISTS}


class NotJson(Invalid):
    """The file's syntax is at fault."""


def opens_an_export(head: bytes) -> bool:
    """Whether a file begins as those do that Turnwatch writes."""
    return bool(_OPENING.match(head.removeprefix(_MARK)))


@contextmanager
def read_export(stream: IO[bytes]) -> Iterator[format.Export]:
    """The export is checked, and can be used until the block ends."""
    with TemporaryFile() as spool:
        builder = _Builder(spool)
        builder.read(stream)
        export = parsing.convert(builder.document)
        for given, session in zip(builder.document["sessions"], export.sessions, strict=True):
            builder.attach(given, session)
            for given_turn, turn in zip(given["turns"], session.turns, strict=True):
                builder.attach(given_turn, turn)
        parsing.check_links(export)
        yield export


class _SpooledList(Generic[Item]):
    def __init__(self, spool: IO[bytes], shape: type[Item], place: Place) -> None:
        self._spool, self._shape, self._start, self._count = spool, shape, spool.tell(), 0
        self._place = "$" + "".join(f".{s}" if isinstance(s, str) else f"[{s}]" for s in place)
        # What the document holds in its stead.
        self.stand_in: list[Any] = []

    def append(self, value: Any) -> None:
        item = parsing.checked(value, self._shape, f"{self._place}[{self._count}]")
        packed = msgspec.msgpack.encode(item)
        self._spool.write(len(packed).to_bytes(4) + packed)
        self._count += 1

    def __iter__(self) -> Iterator[Item]:
        position, decoder = self._start, msgspec.msgpack.Decoder(self._shape)
        for _ in range(self._count):
            self._spool.seek(position)  # Another list may have been read meanwhile.
            size = int.from_bytes(self._spool.read(4))
            position += 4 + size
            yield decoder.decode(self._spool.read(size))

    def __len__(self) -> int:
        return self._count


class _Builder:
    """Builds the document from the parser's events."""

    def __init__(self, spool: IO[bytes]) -> None:
        self.document: Any = None
        self._spool = spool
        self._lists: dict[int, _SpooledList[Any]] = {}
        # Each container that is open, with the key that it will be stored under.
        self._open: list[tuple[Any, str]] = []
        self._key = ""
        self._bytes_held = 0

    def read(self, stream: IO[bytes]) -> None:
        events = ijson.sendable_list()
        parser = ijson.basic_parse_coro(events, use_float=True)
        data = stream.read(_READ_BYTES).removeprefix(_MARK)
        try:
            while data:
                self._bytes_held += len(data)
                if self._bytes_held > MAX_ROW_BYTES:
                    limit = f"{MAX_ROW_BYTES // 1000**2} MB"
                    raise TooLarge(f"One of its rows is over the limit of {limit}.")
                parser.send(data)
                # The parser scans an unfinished string anew each time, so it needs longer reads.
                size = _READ_BYTES if events else 2 * len(data)
                self._take(events)
                events.clear()
                data = stream.read(size)
            parser.close()
        except (ijson.JSONError, UnicodeDecodeError):
            cause = "this is not valid JSON in UTF-8" if data else "the file is cut short"
            raise NotJson(f"Before byte {stream.tell():,}: {cause}.") from None

    def attach(self, given: dict[str, Any], entry: Struct) -> None:
        for name, value in given.items():
            if id(value) in self._lists:
                setattr(entry, name, self._lists[id(value)])

    def _take(self, events: list[tuple[str, Any]]) -> None:
        for event, value in events:
            if event == "map_key":
                self._key = storable(value) if "\0" in value else value
            elif event == "string":
                self._store(storable(value) if "\0" in value else value)
            elif event == "start_map":
                self._begin({})
            elif event == "start_array":
                self._begin(self._new_list())
            elif event in ("end_map", "end_array"):
                value, self._key = self._open.pop()
                self._store(value.stand_in if isinstance(value, _SpooledList) else value)
            else:
                self._store(value)

    def _begin(self, container: Any) -> None:
        if len(self._open) >= MAX_DEPTH:
            raise NotJson(f"It nests deeper than the limit of {MAX_DEPTH} levels.")
        self._open.append((container, self._key))

    def _store(self, value: Any) -> None:
        holder = self._open[-1][0] if self._open else None
        if type(holder) is dict:
            holder[self._key] = value
        elif holder is None:
            self.document = value
        else:
            holder.append(value)
            if type(holder) is not list:
                self._bytes_held = 0

    def _new_list(self) -> "list[Any] | _SpooledList[Any]":
        if self._key not in _LONG_LIST_NAMES:
            return []
        keys = [*(key for _, key in self._open[1:]), self._key]
        holders = (holder for holder, _ in self._open)
        place = tuple(k if type(h) is dict else len(h) for h, k in zip(holders, keys, strict=True))
        shape = _LONG_LISTS.get(place[::2])
        if shape is None or not all(isinstance(index, int) for index in place[1::2]):
            return []
        # A file of a later version is told by that, and not by its first strange row.
        parsing.require_version(self._open[0][0].get("version", format.VERSION))
        spooled = _SpooledList(self._spool, shape, place)
        self._lists[id(spooled.stand_in)] = spooled
        return spooled
