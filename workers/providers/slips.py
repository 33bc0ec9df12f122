"""Puts right the slips in a whole call's JSON that can have only one meaning.

Nothing is ever closed or completed here, so arguments that were cut stay invalid.
"""

import json
import re
from contextlib import suppress

from workers.providers import arguments
from workers.providers.wire_json import Json

# Past this, a slip is left to the model: the search for it would hold up every other stream.
MAX_LENGTH = 256 * 1024

# What may stand around the object, by the words that report it.
_WRAPPERS = {
    "stood in a code fence": re.compile(r"```(?:json)?(.*)```", re.S),
    "came after an empty object": re.compile(r"\{\}\s*(\{.*)", re.S),
    "ended in the chat template's markup": re.compile(
        r"(.*\})\s{0,9}(?:</tool_call>|</function>|<\|\w{1,30}\|>)", re.S
    ),
}
_TOKEN = re.compile(
    r"""(?P<string>"(?:[^"\\]++|\\.?)*+(?P<closed>")?)"""
    r"""|'(?P<single>[^'\\]*+)'"""
    r"|(?P<key>\b[A-Za-z_]\w*+)(?=\s*+:)"
    r"|(?P<constant>\b(?:True|False|None)\b)"
    r"|(?P<empty>[\[{,]\s*+,)"
    r"|(?P<comma>,)(?=\s*+[}\]])",
    re.S,
)
_CONSTANTS = {"True": "true", "False": "false", "None": "null"}
_ESCAPE = re.compile(r"\\(.)", re.S)
# No common language gives a backslash before these a meaning in a string, so it stands for itself.
_NEVER_ESCAPED = re.compile(r"[cdghijklmopqswyzA-TV-Z.(){}\[\]|+*?^]")
_RAW_WHITESPACE = {"\n": "n", "\r": "r", "\t": "t"}


def put_right(text: str) -> tuple[Json, list[str]] | None:
    """The arguments and each slip, worded to follow "The arguments". None if there is any doubt."""
    if len(text) > MAX_LENGTH:
        return None
    slips: list[str] = []
    with suppress(ValueError):
        if text.startswith('"'):
            text = json.loads(text, strict=False).strip()
            slips.append("were encoded twice")
    for slip, wrapper in _WRAPPERS.items():
        if wrapped := wrapper.fullmatch(text):
            text = wrapped[1].strip()
            slips.append(slip)
    escaped = set(_ESCAPE.findall(text))
    meant = arguments.whole(_TOKEN.sub(lambda token: _as_json(token, escaped, slips), text))
    return None if meant is None else (meant, list(dict.fromkeys(slips)))


def _as_json(token: re.Match[str], escaped: set[str], slips: list[str]) -> str:
    if token["closed"]:
        return _string(token[0], escaped, slips)
    if token["single"] is not None:
        slips.append("had single quotes")
        return json.dumps(token["single"])
    if token["key"]:
        slips.append("had a key without quotes")
        return f'"{token[0]}"'
    if token["constant"]:
        slips.append("had Python's True, False or None")
        return _CONSTANTS[token[0]]
    if token["comma"]:
        slips.append("had a trailing comma")
        return ""
    return token[0]


def _string(literal: str, escaped: set[str], slips: list[str]) -> str:
    """`escaped` is what follows a backslash anywhere in the call.

    A model that escapes only sometimes leaves it open what its other escapes mean.
    """
    if "\\" in literal and all(map(_NEVER_ESCAPED.match, escaped)):
        slips.append("had backslashes that were not escaped")
        literal = literal.replace("\\", "\\\\")
    for raw, letter in _RAW_WHITESPACE.items():
        if raw in literal and escaped.isdisjoint((raw, letter)):
            slips.append("had a line break or a tab that was not escaped")
            literal = literal.replace(raw, f"\\{letter}")
    return literal
