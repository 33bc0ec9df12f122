"""On which line of a settings file a key stands. No TOML parser tells, so the key is marked."""

import json
import re
from contextlib import suppress
from typing import Any
from uuid import uuid4

import tomlkit
from tomlkit.exceptions import TOMLKitError
from tomlkit.items import AoT, InlineTable, Table

_STEP = re.compile(r'\[(\d+)\]|("(?:[^"\\]|\\.)*")|([\w-]+)')


def line_of(key: str, text: str) -> int | None:
    """`key` is as in `watch[1].kind`. One that is missing gets the line of its table."""
    mark = uuid4().hex
    with suppress(TOMLKitError, RecursionError):
        document = tomlkit.parse(text)
        parent, name = None, None
        found: Any = document
        for index, quoted, bare in _STEP.findall(key):
            step = int(index) if index else bare or json.loads(quoted)
            try:
                parent, name, found = found, step, found[step]
            except (LookupError, TypeError):
                break
        _mark(parent, name, found, mark)
        before, is_marked, _ = tomlkit.dumps(document).partition(mark)
        return before.count("\n") + 1 if is_marked else None
    return None


def _mark(parent: Any, name: Any, found: Any, mark: str) -> None:
    if isinstance(found, AoT):
        _mark(found, 0, found[0], mark)
    elif isinstance(found, Table) and not found.is_super_table():
        found.comment(mark)
    elif isinstance(found, dict) and found and not isinstance(found, InlineTable):
        first = next(iter(found))  # It has no heading of its own.
        _mark(found, first, found[first], mark)
    elif parent is not None:
        parent[name] = mark
