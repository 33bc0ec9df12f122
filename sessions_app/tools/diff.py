"""A unified diff whose cost and size are bounded."""

import hashlib
import io
from collections.abc import Iterable, Iterator
from difflib import SequenceMatcher
from itertools import takewhile

from msgspec import Struct

from sessions_app.text import storable

DIFF_LIMIT = 1_000_000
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
        storable(f"--- {source}\n+++ b/{name}\n{_within_limit(rows)}"),
        added=sum(row.startswith("+") for row in rows),
        removed=sum(row.startswith("-") for row in rows),
    )


def _within_limit(rows: list[str]) -> str:
    """Says at the top what is left out. The fingerprint keeps different changes different."""
    text = "".join(rows)
    if len(text) <= DIFF_LIMIT:
        return text
    shown = text[:DIFF_LIMIT]
    left_out = rows[shown.count("\n") :]
    removed, added = (sum(row.startswith(mark) for row in left_out) for mark in "-+")
    fingerprint = hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:12]
    return (
        f"\\ Too long to show whole: {removed:,} more lines are removed and {added:,} added "
        f"after the end of this. Fingerprint {fingerprint}\n{shown}\n"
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
        yield mark + line.removesuffix("\n") + "\n"
        if not line.endswith("\n"):
            yield "\\ No newline at end of file\n"
