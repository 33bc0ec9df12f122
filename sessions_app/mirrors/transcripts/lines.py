"""From a transcript's lines to a mirror. Imports and the watcher both come here."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import IO, Any

import msgspec
from msgspec.structs import replace

from sessions_app.mirrors.judged import JudgedTurn
from sessions_app.mirrors.packing import Packed
from sessions_app.mirrors.transcripts.reading import Reader, Row
from sessions_app.mirrors.transcripts.story import Live
from sessions_app.mirrors.writer import Mirror
from sessions_app.text import storable_json

# With its size in the file. Of a line that is too long, only the last byte is given.
Line = tuple[bytes, int]

MAX_ROW_BYTES = 100 * 1000**2
MAX_SIDECAR_BYTES = 1000**2
DAMAGED = "not valid JSON"
TOO_LONG = f"over {MAX_ROW_BYTES // 1000**2} MB"

_NUL = re.compile(rb"\\u0000")
_WRONG_SHAPE = (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError)


def row_in(line: bytes) -> Row | None:
    """None unless it is a JSON object. Its text can be stored."""
    try:
        row = msgspec.json.decode(line)
        row = storable_json(row) if _NUL.search(line) else row
    except (ValueError, RecursionError):
        row = None
        # JavaScript writes half of a surrogate pair where it cuts a text, which msgspec refuses.
        with suppress(ValueError, RecursionError):
            row = storable_json(json.loads(line))
    return row if isinstance(row, dict) else None


def lines_of(stream: IO[bytes]) -> Iterator[Line]:
    while line := stream.readline(MAX_ROW_BYTES):
        size = len(line)
        if size == MAX_ROW_BYTES:
            while not line.endswith(b"\n") and (line := stream.readline(1000**2)):
                size += len(line)
            line = line[-1:]
        yield line, size


def is_half_written(line: bytes) -> bool:
    return not line.endswith(b"\n") and not line.isspace() and row_in(line) is None


def add_line(reader: Reader, line: bytes, size: int) -> bool:
    """False if it could not be read, which the reader then counts."""
    if size > len(line):
        reader.pass_over(TOO_LONG)
        return False
    if line.isspace():
        return True
    row = row_in(line)
    if row is None:
        reader.pass_over(DAMAGED)
        return False
    add_row(reader, row)
    return True


def add_row(reader: Reader, row: Any) -> None:
    try:
        reader.add(row)
    except _WRONG_SHAPE:
        kind = row.get("type", "a row") if isinstance(row, dict) else "a value"
        reader.pass_over(f"{kind} of an unknown shape")


def sidecar_in(stream: IO[bytes]) -> Row | None:
    return row_in(stream.read(MAX_SIDECAR_BYTES))


def mirror_of(reader: Reader, live: Live | None, packed: Packed) -> Mirror | None:
    if (reading := reader.judge(live)) is None:
        return None
    head, turns = reading
    return Mirror(head, _saying_what_was_passed_over(reader, turns), packed.content, packed=packed)


def _saying_what_was_passed_over(reader: Reader, turns: list[JudgedTurn]) -> list[JudgedTurn]:
    """On the last attempt, which is where a page opens."""
    last = next((at for at in reversed(range(len(turns))) if turns[at].attempts), None)
    if last is None or not reader.passed_over:
        return turns
    total = reader.passed_over.total()
    kinds = ", ".join(f"{kind} ({count:,})" for kind, count in reader.passed_over.items())
    rows = "1 row" if total == 1 else f"{total:,} rows"
    finding = f"Turnwatch passed over {rows} of this transcript that it could not read: {kinds}."
    *earlier, attempt = turns[last].attempts
    attempt = replace(attempt, findings=[*attempt.findings, finding])
    return [*turns[:last], replace(turns[last], attempts=[*earlier, attempt]), *turns[last + 1 :]]
