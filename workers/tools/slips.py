"""Reads a whole call that misses its tool's schema, where it can mean only one thing.

The rules work from the schema, so they hold for any tool. What they do not cover is left as it
is, for the check to refuse: an unknown `cwd` or `timeout` could change what the call does.
"""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import msgspec

from sessions_app.text import clip
from sessions_app.tool_names import server_of
from sessions_app.tools import usual
from workers.tools.specs import Toolset, check

# What chat templates put around a name: `functions.read:0`, `read<|channel|>commentary`.
_DECORATED = re.compile(
    r"\s*(?:(?:functions?|tools?|default_api)[.:/])?([\w-]+)(?::\d+|\(\)|<\|.*)?\s*", re.DOTALL
)
_WRAPPERS = ("arguments", "args", "parameters", "params", "input")
# The model's words to the reader, which other agents' tools take.
_REMARKS = ("description", "explanation", "justification", "reason", "reasoning", "thought")
_TYPE_SUFFIX = re.compile("(?<=.)(string|str|text)$")
_SYNONYMS = {
    "file": "path",
    "filename": "path",
    "filepath": "path",
    "cmd": "command",
    "contents": "content",
}
_TYPES: dict[str, type] = {
    "integer": int,
    "number": float,
    "boolean": bool,
    "array": list,
    "object": dict,
}


@dataclass
class Meant:
    name: str
    input: dict[str, Any]
    # A sentence for each slip that was put right.
    findings: list[str] = field(default_factory=list)


def meant_by(name: str, input: dict[str, Any], toolset: Toolset | None = None) -> Meant:
    tools = usual() if toolset is None else toolset
    call = Meant(name, dict(input))
    _mend_name(call, tools)
    if server_of(call.name) and check(call.name, call.input, tools) is None:
        return call  # Unlike ours, a server's tool may take arguments that it does not list.
    if tool := tools.get(call.name):
        properties = tool.parameters["properties"]
        _unwrap(call, properties)
        for key in [key for key in call.input if key not in properties]:
            _mend_key(call, key, properties)
        for key in [key for key in call.input if key in properties]:
            _mend_value(call, key, str(properties[key].get("type")))
    return call


def _mend_name(call: Meant, tools: Toolset) -> None:
    if call.name in tools or not (bare := _DECORATED.fullmatch(call.name)):
        return
    alike = [name for name in tools if _plain(name) == _plain(bare[1])]
    if len(alike) == 1:
        call.findings.append(f"The tool `{clip(call.name, 80)}` was taken as `{alike[0]}`.")
        call.name = alike[0]


def _unwrap(call: Meant, properties: dict[str, Any]) -> None:
    keys = [key for key, value in call.input.items() if (key, value) != ("name", call.name)]
    if len(keys) != 1 or keys[0] not in _WRAPPERS or call.input.keys() & properties:
        return
    if isinstance(inner := call.input[keys[0]], dict):
        call.findings.append(f"The arguments of `{call.name}` were taken out of `{keys[0]}`.")
        call.input = dict(inner)


def _mend_key(call: Meant, key: str, properties: dict[str, Any]) -> None:
    value, plain = call.input[key], _plain(key)
    readings = (plain, _TYPE_SUFFIX.sub("", plain), _SYNONYMS.get(plain))
    alike = [name for name in properties if _plain(name) in readings]
    if len(alike) == 1 and call.input.get(alike[0]) in (None, value):
        call.input[alike[0]] = call.input.pop(key)
        call.findings.append(f"`{clip(key, 80)}` of `{call.name}` was taken as `{alike[0]}`.")
    elif not alike and plain in _REMARKS and isinstance(value, str):
        del call.input[key]
        call.findings.append(f"`{call.name}` takes no `{clip(key, 80)}`, so it was left out.")


def _mend_value(call: Meant, key: str, kind: str) -> None:
    value = meant = call.input[key]
    if kind == "string" and type(value) is int:
        meant = str(value)
    elif kind == "integer" and type(value) is float and value.is_integer():
        meant = int(value)
    elif kind in _TYPES and isinstance(value, str):
        with suppress(ValueError, RecursionError):
            meant = msgspec.json.decode(value.strip() or "null", type=_TYPES[kind] | None)
    if meant is not value:
        call.input[key] = meant
        sent, taken = (clip(msgspec.json.encode(each).decode(), 60) for each in (value, meant))
        reading = "left out" if meant is None else f"taken as `{taken}`"
        call.findings.append(f"`{key}` of `{call.name}` came as `{sent}`, and was {reading}.")


def _plain(word: str) -> str:
    return re.sub(r"[\s_-]", "", word).casefold()
