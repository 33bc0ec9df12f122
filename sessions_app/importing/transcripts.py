"""Reads a tool's transcript: a line at a time if it is as the tool wrote it."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import IO, Any

from sessions_app.importing import choosing, text
from sessions_app.importing.entries import Entry
from sessions_app.mirrors.packing import Packed
from sessions_app.mirrors.transcripts import lines
from sessions_app.mirrors.transcripts.reading import Format, Reader
from sessions_app.mirrors.writer import Mirror
from sessions_app.refusals import Invalid

MAX_BYTES = 2 * 1000**3
# A transcript is told by one of its first rows.
_FIRST_ROWS, _FIRST_BYTES = 20, 300_000


@dataclass
class Read:
    # None if nobody has said anything in it.
    mirror: Mirror | None
    remark: str = ""


def from_lines(stream: IO[bytes], entry: Entry) -> Read | None:
    """None, and the stream is where it was, unless it begins as a tool's own file does."""
    start, head = stream.tell(), stream.read(_FIRST_BYTES)
    stream.seek(start)
    first = head.lstrip().split(b"\n", _FIRST_ROWS)[:_FIRST_ROWS]
    # Zeros in the first line mean UTF-16. Further on, they are what a power cut leaves.
    if b"\0" in first[0] or lines.row_in(first[0]) is None:
        return None
    format = _format_of(map(lines.row_in, first))
    if format is None:
        return None
    text.require_size(entry.size, MAX_BYTES)
    reader, packed, unread, remarks = _reader(format, entry), Packed(), [], []
    for number, (line, size) in enumerate(lines.lines_of(stream), 1):
        if lines.is_half_written(line):
            remarks.append(f"Line {number} is cut short, and was left out.")
            break
        packed.add(line)
        if not lines.add_line(reader, line, size):
            _require_text(line, number)
            unread.append(number)
    if unread:
        more = f", as were {len(unread) - 1:,} more" if unread[1:] else ""
        remarks.insert(0, f"Line {unread[0]} is not a JSON row, and was passed over{more}.")
    return Read(lines.mirror_of(reader, None, packed), " ".join(remarks))


def from_values(values: list[Any], content: bytes, entry: Entry) -> Read | None:
    """For one that a person saved in another way, or turned into a list."""
    rows = values[0] if len(values) == 1 and isinstance(values[0], list) else values
    format = _format_of(rows[:_FIRST_ROWS])
    if format is None:
        return None
    reader = _reader(format, entry)
    for row in rows:
        lines.add_row(reader, row)
    return Read(lines.mirror_of(reader, None, Packed(content)))


def _format_of(rows: Iterable[Any]) -> Format | None:
    objects, formats = (row for row in rows if isinstance(row, dict)), choosing.formats()
    return next((format for row in objects for format in formats if format.opens(row)), None)


def _reader(format: Format, entry: Entry) -> Reader:
    sidecar = None
    if entry.open_sidecar:
        with suppress(OSError), entry.open_sidecar() as stream:
            sidecar = lines.sidecar_in(stream)
    return format.reader(entry.path, sidecar)


def _require_text(line: bytes, number: int) -> None:
    """A file in another encoding would lose every row that has an accent in it."""
    if lines.row_in(line.decode(errors="replace").encode()) is not None:
        raise Invalid(f"Line {number}: this is not UTF-8 text. Save the file as UTF-8.")
