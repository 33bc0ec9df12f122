"""Cuts a byte stream into frames, however the network has split it."""

import zlib
from collections.abc import Iterator
from typing import Protocol

from workers.providers import limits, wire_json
from workers.providers.errors import cut_short, garbled

# An event's name, which may be empty, and its payload.
Frame = tuple[str, bytes]

BYTE_ORDER_MARK = b"\xef\xbb\xbf"
PRELUDE_BYTES = 12


class Framer(Protocol):
    def feed(self, data: bytes) -> Iterator[Frame]: ...

    def finish(self) -> Iterator[Frame]:
        """What is left when the stream ends. It may be only the start of a frame."""


class ServerSentEvents:
    """Also takes bare JSON between events, which is how Gemini reports some errors."""

    def __init__(self) -> None:
        self._line = bytearray()
        self._after_carriage_return = False
        self._name = ""
        self._data = bytearray()
        self._bare = False

    def feed(self, data: bytes) -> Iterator[Frame]:
        for line in self._lines(data):
            if line:
                self._take(line)
                continue
            name, payload = self._name, bytes(self._data).strip()
            self._name, self._bare = "", False
            self._data.clear()
            if payload:
                yield name, payload
        if len(self._line) + len(self._data) > limits.FRAME_BYTES:
            raise limits.frame_too_large()

    def finish(self) -> Iterator[Frame]:
        self._after_carriage_return = False
        return self.feed(b"\n\n")

    def _lines(self, data: bytes) -> list[bytes]:
        if not data:
            return []
        if self._after_carriage_return:
            data = data.removeprefix(b"\n")
        self._after_carriage_return = data.endswith(b"\r")
        # Unlike text, bytes are split at CR and LF alone.
        lines = data.splitlines()
        rest = lines.pop() if lines and not data.endswith((b"\n", b"\r")) else b""
        if lines and self._line:
            lines[0] = bytes(self._line) + lines[0]
            self._line.clear()
        self._line += rest
        return lines

    def _take(self, line: bytes) -> None:
        if line.startswith(b"data:"):
            self._data += line[5:]
        elif line.startswith(b"event:"):
            self._name = line[6:].strip().decode(errors="replace")
            return
        elif self._bare or (not self._data and line.startswith((b"{", b"["))):
            self._bare = True
            self._data += line
        else:
            if line.startswith(BYTE_ORDER_MARK):
                self._take(line.lstrip(BYTE_ORDER_MARK))
            return
        if len(self._data) > limits.FRAME_BYTES:
            raise limits.frame_too_large()
        self._data += b"\n"


class AwsEventStream:
    """Hands botocore one whole frame at a time: its buffer is copied at every read and frame."""

    def __init__(self) -> None:
        self._buffer = bytearray()

    def feed(self, data: bytes) -> Iterator[Frame]:
        buffer = self._buffer
        buffer += data
        while len(buffer) >= PRELUDE_BYTES:
            if zlib.crc32(buffer[:8]) != int.from_bytes(buffer[8:PRELUDE_BYTES]):
                raise garbled("A frame's length fails its checksum.")
            length = int.from_bytes(buffer[:4])
            if length > limits.FRAME_BYTES:
                raise limits.frame_too_large()
            if len(buffer) < length:
                return
            message = bytes(buffer[:length])
            del buffer[:length]
            yield _unpack(message)

    def finish(self) -> Iterator[Frame]:
        if self._buffer:
            raise cut_short("The stream ended inside a frame.")
        return iter(())


def _unpack(message: bytes) -> Frame:
    from botocore.eventstream import EventStreamBuffer

    reader = EventStreamBuffer()
    reader.add_data(message)
    try:
        event = reader.next()
    except Exception as error:  # Bad headers raise whatever the parser trips on.
        raise garbled(f"A frame is damaged: {error!r}") from error
    headers = {name: str(value) for name, value in event.headers.items()}
    match headers.get(":message-type"):
        case "exception":
            body = wire_json.loose(event.payload)
            code, text = headers.get(":exception-type"), wire_json.dig(body, "message") or str(body)
        case "error":
            code, text = headers.get(":error-code"), headers.get(":error-message")
        case _:
            return headers.get(":event-type", ""), event.payload
    return "error", wire_json.encode({"code": code, "message": text})
