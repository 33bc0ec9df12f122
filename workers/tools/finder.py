"""The program behind glob and grep. It runs in the workspace, on the standard library alone."""

import codecs
import io
import json
import os
import re
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path

BAD_PATTERN = 3
MORE = 4
# Entered only when a call names them.
SKIPPED = frozenset(
    {".git", ".hg", ".svn", ".venv", ".tox", "node_modules", "__pycache__"}
    | {".mypy_cache", ".pytest_cache", ".ruff_cache"}
)
_SHOWN = 300
# A longer line is searched piece by piece.
_PIECE = 1 << 20
_BRACES = re.compile(r"\{([^{}]*,[^{}]*)\}")
_MOST_ALTERNATIVES = 256


def _files(folder: Path, enter: Callable[[Path], bool]) -> Iterator[Path]:
    """In name order. A link to a folder is not followed, nor one that leaves the workspace."""
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if enter(Path(parent, name)))
        for name in sorted(names):
            path = Path(parent, name)
            with suppress(OSError, RuntimeError):
                if not path.is_symlink() or path.resolve(strict=True).is_relative_to(Path.cwd()):
                    yield path


def glob(pattern: str, start: Path) -> Iterator[str]:
    choices = [choice.split("/") for choice in _expand(pattern)]
    named = {name for choice in choices for name in choice}
    deep = "**" in named
    depth = max(map(len, choices)) + len(start.parts)

    def enter(folder: Path) -> bool:
        return folder.name not in SKIPPED - named and (deep or len(folder.parts) < depth)

    for path in _files(start, enter):
        if any(_matches(path.parts[len(start.parts) :], choice) for choice in choices):
            yield str(path)


def _expand(pattern: str) -> list[str]:
    pending, whole = [pattern], []
    while pending:
        choice = pending.pop()
        if braces := _BRACES.search(choice):
            before, after = choice[: braces.start()], choice[braces.end() :]
            pending += [before + option + after for option in braces[1].split(",")]
        else:
            whole.append(choice)
        if len(pending) + len(whole) > _MOST_ALTERNATIVES:
            raise re.error("it has too many alternatives")
    return whole


def _matches(names: tuple[str, ...], pattern: list[str]) -> bool:
    reached = {0}
    for piece in pattern:
        if piece == "**":
            reached = set(range(min(reached), len(names) + 1))
        else:
            reached = {
                at + 1 for at in reached if at < len(names) and fnmatchcase(names[at], piece)
            }
        if not reached:
            return False
    return len(names) in reached


def grep(pattern: str, start: Path) -> Iterator[str]:
    expression = re.compile(pattern)
    paths = _files(start, lambda folder: folder.name not in SKIPPED) if start.is_dir() else [start]
    for path in paths:
        with suppress(OSError):
            if path.is_file():
                yield from _search(expression, path)


def _search(expression: re.Pattern[str], path: Path) -> Iterator[str]:
    with path.open("rb") as file:
        head = file.read(8192)
        wide = head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        if b"\0" in head and not wide:
            return
        file.seek(0)
        text = io.TextIOWrapper(file, "utf-16" if wide else "utf-8-sig", "replace", newline="\n")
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
    kind, pattern, start, room = json.loads(sys.argv[1])
    try:
        for row in {"glob": glob, "grep": grep}[kind](pattern, Path(start)):
            room -= len(row) + 1
            if room < 0:
                return MORE
            _print(row)
    except (re.error, OverflowError, RecursionError) as error:
        _print(str(error))
        return BAD_PATTERN
    return 0


def _print(row: str) -> None:
    sys.stdout.buffer.write(row.replace("\n", "\\n").encode(errors="replace") + b"\n")
    sys.stdout.buffer.flush()


if __name__ == "__main__":
    sys.exit(main())
