"""JSON as providers write it, and as they accept it."""

import json
from typing import Any, Generic, TypeVar

import msgspec

from sessions_app.text import storable_json

Json = dict[str, Any]
T = TypeVar("T")

MAX_COUNT = 2**31 - 1


class UnreadableError(ValueError):
    pass


class Shape(Generic[T]):
    """Reads one kind of event, ignoring the fields that it does not name."""

    def __init__(self, kind: type[T]) -> None:
        self._kind = kind
        self._decode = msgspec.json.Decoder(kind).decode

    def read(self, data: bytes) -> T:
        try:
            return self._decode(data)
        except (ValueError, RecursionError):
            # msgspec refuses half a surrogate pair, which a delta may end on.
            return self._read_slowly(data)

    def _read_slowly(self, data: bytes) -> T:
        try:
            return msgspec.convert(json.loads(data.decode(errors="replace")), self._kind)
        except (ValueError, RecursionError) as error:
            raise UnreadableError(str(error)) from error


def encode(value: Any) -> bytes:
    try:
        return msgspec.json.encode(value)
    except UnicodeEncodeError:
        return msgspec.json.encode(storable_json(msgspec.to_builtins(value)))


def loose(data: bytes) -> Any:
    """The value in a body that may not be JSON at all, else its text."""
    text = data.decode(errors="replace")
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text


def dig(value: Any, *path: str) -> Any:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def count(value: Any, *path: str) -> int:
    """A token counter. One that is absent or absurd is 0."""
    found = dig(value, *path)
    return int(found) if isinstance(found, int | float) and 0 <= found <= MAX_COUNT else 0


def merged(base: Json, overrides: Json) -> Json:
    """Tables merge at every depth; any other value replaces the one under it."""
    result = dict(base)
    for key, value in overrides.items():
        under = result.get(key)
        both_tables = isinstance(under, dict) and isinstance(value, dict)
        result[key] = merged(result[key], value) if both_tables else value
    return result
