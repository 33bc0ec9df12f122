"""From a file's bytes to the JSON values in it. Each refusal gives the place and the cause."""

import json
import re
from typing import Any, NoReturn

from sessions_app.refusals import Invalid, TooLarge
from sessions_app.text import clip, storable_json

MAX_BYTES = 200 * 1000 * 1000
MAX_UPLOAD_BYTES = 10 * 1000**3
MAX_DEPTH = 200
MAX_BANNER_CHARACTERS = 10_000

# gzip, Zstandard, xz, 7-Zip and RAR.
_COMPRESSED = (b"\x1f\x8b", b"\x28\xb5\x2f\xfd", b"\xfd7zXZ", b"7z\xbc\xaf", b"Rar!\x1a")
# Unlike the "[INFO]" or "[2026-01-01]" of a banner.
_START = re.compile(r'\{\s*["}]|\[\s*[\[\]{"]|[\[{]\s*\Z|\A\s*\{')
# Joined files keep their byte order marks, DOS ends one with Ctrl-Z, and a chat with a fence.
_GAP = re.compile("[\\s\ufeff\x1a`]*")
_STRING = r'"(?:[^"\\]++|\\.)*+"?'
_TOKEN = re.compile(_STRING + r"|[\[\]{}]", re.DOTALL)
_BAD_NUMBER = re.compile(_STRING + r"|(NaN|-?Infinity|\d{4300})|\d+", re.DOTALL)
_UNSTORABLE_ESCAPE = re.compile(r"\\u(0000|[dD][89a-fA-F])")
_SURROGATE = re.compile("[\ud800-\udfff]")
_CUT_TOKEN = re.compile(r"\s*[\w.+\\-]{0,12}\s*\Z")


def require_size(size: int, limit: int = MAX_BYTES) -> None:
    if size > limit:
        raise TooLarge(f"It is over the limit of {limit // 1000**2:,} MB.")


def json_values(content: bytes) -> tuple[list[Any], bool]:
    """One value, or several as in JSONL; and whether they may hold text that cannot be stored."""
    if content.startswith(_COMPRESSED):
        raise Invalid("It is compressed, and not as a zip. Unpack it, and import what it holds.")
    try:
        found: tuple[list[Any], bool] = json.loads(content, cls=_SeveralValues)
    except UnicodeDecodeError as error:
        raise _not_text(error) from None
    return found


class _SeveralValues(json.JSONDecoder):
    """`json.loads` turns the bytes into text, and gives that to this."""

    def __init__(self) -> None:
        super().__init__(parse_constant=_no_such_number)

    def decode(self, text: str) -> tuple[list[Any], bool]:  # type: ignore[override]
        values, start = [], _after_banner(text)
        while start < len(text):
            try:
                value, end = self.raw_decode(text, start)
            except (ValueError, RecursionError) as error:
                _require_shallow(text, start)
                raise _explain(text, start, error) from None
            if _is_too_deep(value):
                _require_shallow(text, start)
            values.append(value)
            start = _skip_gap(text, end)
        return values, bool(_UNSTORABLE_ESCAPE.search(text) or _SURROGATE.search(text))


def storable_values(values: list[Any], suspect: bool) -> list[Any]:
    return storable_json(values) if suspect else values


def _not_text(error: UnicodeDecodeError) -> Invalid:
    before = error.object[: error.start].decode(error.encoding, errors="replace")
    if error.end >= len(error.object):
        return _at(before, len(before), "the file is cut short")
    cause = f"this is not {error.encoding.upper()} text. Save the file as UTF-8"
    return _at(before, len(before), cause)


def _skip_gap(text: str, start: int) -> int:
    gap = _GAP.match(text, start)
    return gap.end() if gap else start


def _after_banner(text: str) -> int:
    first = _skip_gap(text, 0)
    if first == len(text):
        raise Invalid("It is empty.")
    if text.startswith(("data:", "event:"), first):
        raise _at(text, first, "this is a stream of events, not an export or a list of messages")
    found = _START.search(text)
    if found is None or found.start() - first > MAX_BANNER_CHARACTERS:
        shown = clip(text[first : first + 100].splitlines()[0], 40)
        raise _at(text, first, f"this is not JSON: it begins with {shown!r}")
    if '":' in text[: found.start()]:
        raise _at(text, first, "the start of the JSON is missing")
    return _skip_gap(text, found.start())


def _no_such_number(name: str) -> NoReturn:
    raise ValueError(name)


def _is_too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        containers = [item for item in level if type(item) in (dict, list)]
        if not containers:
            return False
        level = [item for c in containers for item in (c.values() if type(c) is dict else c)]
    return True


def _require_shallow(text: str, start: int) -> None:
    """Slower than `_is_too_deep`, but it finds the place, and needs no whole value."""
    depth = 0
    for token in _TOKEN.finditer(text, start):
        depth += {"[": 1, "{": 1, "]": -1, "}": -1}.get(text[token.start()], 0)
        if depth > MAX_DEPTH:
            raise _at(text, token.start(), f"it nests deeper than the limit of {MAX_DEPTH} levels")
        if depth <= 0:
            return


def _explain(text: str, start: int, error: Exception) -> Invalid:
    if not isinstance(error, json.JSONDecodeError):
        numbers = (token.start() for token in _BAD_NUMBER.finditer(text, start) if token[1])
        return _at(text, next(numbers, start), "this is a number that JSON cannot hold")
    end = len(text.rstrip())
    if error.pos == start:
        return _at(text, start, "there is text after the JSON that is not JSON")
    if error.msg.startswith("Unterminated") or _CUT_TOKEN.match(text, error.pos):
        return _at(text, end, "the file is cut short")
    cause = error.msg.removesuffix(" at")
    return _at(text, error.pos, f"this is not valid JSON ({cause[0].lower()}{cause[1:]})")


def _at(text: str, position: int, cause: str) -> Invalid:
    line = text.count("\n", 0, position) + 1
    column = position - text.rfind("\n", 0, position)
    return Invalid(f"Line {line}, column {column}: {cause}.")
