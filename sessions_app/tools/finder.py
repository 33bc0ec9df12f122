"""The program behind glob and grep. `search.py` starts it in the workspace."""

import json
import re
import sys
import warnings
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

from wcmatch import glob as wildcards

from sessions_app.tools import disk
from sessions_app.tools.context import ToolError
from sessions_app.tools.search import BAD_PATTERN, MORE, ONLY_IGNORED
from sessions_app.tools.walking import Walk

_SHOWN = 300
# A longer line is searched piece by piece.
_PIECE = 1 << 20
_MOST_ALTERNATIVES = 512


def glob(pattern: str, start: Path, walk: Walk | None = None) -> Iterator[str]:
    if start.is_file():
        yield from [str(start)] if pattern == "*" else []
        return
    # Web frameworks name folders `[id]`, so brackets also match themselves.
    readings = [pattern, re.sub(r"(?<!\\)\[", r"\\[", pattern)]
    flags = wildcards.GLOBSTAR | wildcards.BRACE | wildcards.DOTGLOB
    try:
        matcher = wildcards.compile(readings, flags=flags, limit=_MOST_ALTERNATIVES)
    except Exception as error:  # The class for too many alternatives is private to wcmatch.
        raise re.error(str(error)) from error
    named = set(re.split("[/{},]", pattern))
    depth = None if "**" in pattern else pattern.count("/") + 1
    for path in (walk or Walk()).files(start, named, depth):
        if matcher.match("/".join(path.parts[len(start.parts) :])):
            yield str(path)


def grep(pattern: str, start: Path, walk: Walk | None = None) -> Iterator[str]:
    expression, walk = re.compile(pattern), walk or Walk()
    for path in walk.files(start) if start.is_dir() else [start]:
        # Asked again, since a link may have been put in the file's place meanwhile.
        if real := walk.behind(path):
            with suppress(OSError, ToolError):
                yield from _search(expression, path, real)


def _search(expression: re.Pattern[str], path: Path, real: Path) -> Iterator[str]:
    with disk.open_text(real) as (text, _):
        number = 1
        for piece in iter(partial(text.readline, _PIECE), ""):
            line = piece.rstrip("\r\n")
            if match := expression.search(line):
                yield f"{path}:{number}:{_excerpt(line, match.start())}"
            number += piece.endswith("\n")


def _excerpt(line: str, position: int) -> str:
    start = max(0, min(position - _SHOWN // 3, len(line) - _SHOWN))
    return "…" * (start > 0) + line[start : start + _SHOWN] + "…" * (start + _SHOWN < len(line))


def main() -> int:
    warnings.simplefilter("ignore")
    kind, pattern, start, room, hidden = json.loads(sys.argv[1])
    walk, printed = Walk(hidden), 0
    try:
        for row in {"glob": glob, "grep": grep}[kind](pattern, Path(start), walk):
            printed += len(row) + 1
            if printed > room:
                return MORE
            _print(row)
    except (re.error, OverflowError, RecursionError) as error:
        _print(str(error))
        return BAD_PATTERN
    return ONLY_IGNORED if walk.ignored_any and not printed else 0


def _print(row: str) -> None:
    sys.stdout.buffer.write(row.replace("\n", "\\n").encode(errors="replace") + b"\n")
    sys.stdout.buffer.flush()
