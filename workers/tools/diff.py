"""A unified diff whose cost and size are bounded."""

import io
from collections.abc import Iterable, Iterator
from difflib import SequenceMatcher
from itertools import takewhile

from msgspec import Struct

from sessions_app.text import clip, clip_middle
from workers.tools.context import RESULT_LIMIT

_CONTEXT = 3
# Matching is quadratic. A change wider than this is shown as one replacement.
_MATCH_LINES = 2000


class Diff(Struct, frozen=True):
    text: str
    added: int
    removed: int


def diff(name: str, before: str | None, after: str) -> Diff:
    """`before` is None for a new file."""
    old, new = _lines(before or ""), _lines(after)
    if old == new:
        return Diff("", 0, 0)
    head = _shared(old, new)
    tail = _shared(reversed(old[head:]), reversed(new[head:]))
    skipped = max(0, head - _CONTEXT)
    dropped = max(0, tail - _CONTEXT)
    old, new = old[skipped : len(old) - dropped], new[skipped : len(new) - dropped]

    rows = list(_rows(old, new, skipped, head - skipped, tail - dropped))
    source = "/dev/null" if before is None else f"a/{name}"
    return Diff(
        f"--- {source}\n+++ b/{name}\n{clip_middle(''.join(rows), RESULT_LIMIT)}",
        added=sum(row.startswith("+") for row in rows),
        removed=sum(row.startswith("-") for row in rows),
    )


def _lines(text: str) -> list[str]:
    # str.splitlines would also cut at form feeds and Unicode separators.
    return io.StringIO(text, newline="\n").readlines()


def _shared(old: Iterable[str], new: Iterable[str]) -> int:
    return sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], zip(old, new, strict=False)))


def _rows(old: list[str], new: list[str], skipped: int, head: int, tail: int) -> Iterator[str]:
    hunks: Iterable[list[tuple[str, int, int, int, int]]]
    if max(len(old), len(new)) <= _MATCH_LINES:
        hunks = SequenceMatcher(None, old, new).get_grouped_opcodes(_CONTEXT)
    else:
        old_end, new_end = len(old) - tail, len(new) - tail
        hunks = [
            [
                ("equal", 0, head, 0, head),
                ("replace", head, old_end, head, new_end),
                ("equal", old_end, len(old), new_end, len(new)),
            ]
        ]
    for hunk in hunks:
        first, last = hunk[0], hunk[-1]
        yield f"@@ -{_span(first[1], last[2], skipped)} +{_span(first[3], last[4], skipped)} @@\n"
        for change, old_from, old_to, new_from, new_to in hunk:
            yield from _marked(" " if change == "equal" else "-", old[old_from:old_to])
            if change != "equal":
                yield from _marked("+", new[new_from:new_to])


def _span(start: int, end: int, skipped: int) -> str:
    return f"{skipped + start + (end > start)},{end - start}"


def _marked(mark: str, lines: list[str]) -> Iterator[str]:
    for line in lines:
        yield mark + clip(line.removesuffix("\n"), 2000) + "\n"
        if not line.endswith("\n"):
            yield "\\ No newline at end of file\n"
