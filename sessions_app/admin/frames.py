"""Lays out a capture for reading. It decodes nothing, so it shows what a decoder choked on."""

import json
import re
import zlib
from collections.abc import Iterator
from dataclasses import dataclass

from sessions_app.text import clip_middle, storable
from sessions_app.values import Exchange

MAX_REQUEST_CHARACTERS = 400_000
MAX_FRAMES = 4000
_AWS_PRELUDE_BYTES, _AWS_CHECKSUM_BYTES = 12, 4
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f]")


@dataclass
class Frame:
    offset: int
    text: str
    # False where the bytes stop short of the frame's end.
    is_whole: bool
    # How many bytes before it were not kept, or are not shown.
    omitted: int = 0


def request_text(body: bytes) -> str:
    try:
        text = json.dumps(json.loads(body), indent=2, ensure_ascii=False)
    except (ValueError, RecursionError):
        text = _readable(body)
    return storable(clip_middle(text, MAX_REQUEST_CHARACTERS))


def frames_of(exchange: Exchange) -> list[Frame]:
    head, tail = exchange.response_head, exchange.response_tail
    omitted = exchange.response_bytes - len(head) - len(tail)
    if omitted <= 0 or not tail:
        frames = list(_split(exchange, head + tail, 0))
    else:
        first = list(_split(exchange, head, 0))
        last = list(_split(exchange, tail, len(head) + omitted))
        for frame in first:
            frame.is_whole = True  # It was the capture that cut it, not the stream.
        last[0].omitted = omitted
        frames = first + last
    if len(frames) > MAX_FRAMES:
        half = MAX_FRAMES // 2
        frames[-half].omitted = frames[-half].offset - frames[half].offset
        del frames[half:-half]
    return frames


def _split(exchange: Exchange, data: bytes, start: int) -> Iterator[Frame]:
    headers = {name.lower(): value for name, value in exchange.response_headers.items()}
    content_type = headers.get("content-type", "")
    if "amazon.eventstream" in content_type:
        return _aws_frames(data, start)
    if exchange.transport == "websocket" and (exchange.status or 0) < 300:
        return _delimited(data, start, rb"\n+")
    if "event-stream" in content_type or data.startswith((b"data:", b"event:")):
        return _delimited(data, start, rb"(?:\r\n|\n|\r(?!\n)){2,}")
    return iter([Frame(start, _readable(data), True)] if data else [])


def _delimited(data: bytes, start: int, separator: bytes) -> Iterator[Frame]:
    at = 0
    for end in re.finditer(separator, data):
        yield Frame(start + at, _readable(data[at : end.start()]), True)
        at = end.end()
    if data[at:]:
        yield Frame(start + at, _readable(data[at:]), False)


def _aws_frames(data: bytes, start: int) -> Iterator[Frame]:
    """Each begins with its own length and that of its headers, and ends with a checksum."""
    at = 0
    while at < len(data):
        size, header_size = (int.from_bytes(data[i : i + 4]) for i in (at, at + 4))
        if _AWS_PRELUDE_BYTES + header_size + _AWS_CHECKSUM_BYTES <= size <= len(data) - at:
            body = data[at + _AWS_PRELUDE_BYTES : at + size - _AWS_CHECKSUM_BYTES]
            yield Frame(start + at, _aws_text(body[:header_size], body[header_size:]), True)
        else:
            # The kept end of a response begins in mid-frame, and a cut one ends so.
            size = _next_aws_frame(data, at) - at
            yield Frame(start + at, _readable(data[at : at + size]), False)
        at += size


def _next_aws_frame(data: bytes, after: int) -> int:
    for at in range(after + 1, len(data) - _AWS_PRELUDE_BYTES):
        if zlib.crc32(data[at : at + 8]) == int.from_bytes(data[at + 8 : at + 12]):
            return at
    return len(data)


def _aws_text(headers: bytes, payload: bytes) -> str:
    pairs = re.findall(rb"(:[a-z-]+)\x07..([\w./;=-]+)", headers, re.DOTALL)
    return _readable(b"".join(b"%b: %b\n" % pair for pair in pairs) + payload)


def _readable(data: bytes) -> str:
    text = data.decode(errors="backslashreplace").replace("\r\n", "\n")
    return _UNPRINTABLE.sub(lambda found: f"\\x{ord(found[0]):02x}", text)
