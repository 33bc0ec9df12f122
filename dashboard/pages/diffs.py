"""One file's unified diff as numbered, coloured lines. What the file holds always stays text."""

import logging
import re
from bisect import bisect_right
from dataclasses import dataclass, field
from itertools import groupby, pairwise, takewhile
from typing import Literal

from django.utils.html import escape
from django.utils.safestring import SafeString

from dashboard.pages import markup
from dashboard.pages.formatting import helpers
from sessions_app.text import storable
from sessions_app.timeline.wording import counted

logger = logging.getLogger(__name__)

CONTEXT_LINES = 3
MAX_LINES = 5000
MAX_LINE_CHARACTERS = 2000
MAX_COLOURED_CHARACTERS = 200_000
SECONDS_FOR_COLOURS = 2.0

_HUNK = re.compile(r"@@ -(\d+)(?:,\d+)? \+(\d+)(?:,\d+)? @@")
_KINDS: dict[str, "Kind"] = {"+": "added", "-": "removed", " ": "kept"}
_WORD = re.compile(r"\w+|\W")

Kind = Literal["added", "removed", "kept"]


@dataclass
class Line:
    kind: Kind
    # Its numbers before and after the change.
    old: int | None
    new: int | None
    text: str
    lacks_newline: bool = False
    # Where each colour begins, and its class.
    colours: list[tuple[int, str]] = field(default_factory=list)
    # The stretch in which it differs from the line that it replaces, or that replaces it.
    edited: range = range(0)

    @property
    def html(self) -> SafeString:
        text = self.text[:MAX_LINE_CHARACTERS]
        starts = [start for start, _ in self.colours]
        edges = {0, len(text), *starts, self.edited.start, self.edited.stop}
        pieces = []
        for start, end in pairwise(sorted(edge for edge in edges if edge <= len(text))):
            colour = self.colours[bisect_right(starts, start) - 1][1] if starts else ""
            names = [f"hl-{colour}"] * bool(colour) + ["edited"] * (start in self.edited)
            piece = escape(text[start:end])
            pieces.append(f'<span class="{" ".join(names)}">{piece}</span>' if names else piece)
        return SafeString("".join(pieces))

    @property
    def remark(self) -> str:
        if (rest := len(self.text) - MAX_LINE_CHARACTERS) > 0:
            return f"and {rest:,} more characters"
        return "no newline at the end" if self.lacks_newline else ""


@dataclass
class Hunk:
    # How many unchanged lines are left out above it.
    skipped: int
    lines: list[Line]


@dataclass
class Diff:
    hunks: list[Hunk]
    # Past `MAX_LINES`.
    lines_left_out: int
    # Whether the patch held unchanged lines that are not shown.
    has_more_context: bool


def read(path: str, patch: str, whole: bool = False) -> Diff:
    """Give it all the context that there is: code is coloured rightly only from its start."""
    lines = _parse(patch)
    wanted = lines if whole else _near_changes(lines)
    shown = wanted[:MAX_LINES]
    if shown:
        last = next(index for index, line in enumerate(lines) if line is shown[-1])
        for some in (lines[: last + 1], shown):
            if sum(len(line.text) for line in some) <= MAX_COLOURED_CHARACTERS:
                _colour(path, some)
                break
    _mark_edits(shown)
    return Diff(_hunks(shown), len(wanted) - len(shown), len(wanted) < len(lines))


def excerpt(patch: str) -> Diff:
    """For a card. It has no colours, so that a live page never waits for a helper."""
    lines = _parse(patch)
    _mark_edits(lines)
    hunks = _hunks(lines)
    for first in hunks[:1]:
        first.skipped = 0
    return Diff(hunks, 0, False)


def _parse(patch: str) -> list[Line]:
    lines: list[Line] = []
    old = new = None
    for row in storable(patch).split("\n"):
        if start := _HUNK.match(row):
            old, new = int(start[1]), int(start[2])
        elif row.startswith("diff "):  # A file that became a link has two headers.
            old = new = None
        elif old is None or new is None:
            continue
        elif kind := _KINDS.get(row[:1]):
            was, stays = kind != "added", kind != "removed"
            lines.append(Line(kind, old if was else None, new if stays else None, row[1:]))
            old, new = old + was, new + stays
        elif row.startswith("\\ No newline") and lines:
            lines[-1].lacks_newline = True
    # Where only some lines end in CRLF, that may be the very change.
    is_crlf = all(line.text.endswith("\r") or line.lacks_newline for line in lines)
    for line in lines:
        line.text = markup.revealed(line.text.removesuffix("\r") if is_crlf else line.text)
    return lines


def _near_changes(lines: list[Line]) -> list[Line]:
    near = {
        neighbour
        for index, line in enumerate(lines)
        if line.kind != "kept"
        for neighbour in range(index - CONTEXT_LINES, index + CONTEXT_LINES + 1)
    }
    return [line for index, line in enumerate(lines) if index in near]


def _hunks(lines: list[Line]) -> list[Hunk]:
    hunks: list[Hunk] = []
    last_old = last_new = 0
    for line in lines:
        skipped = line.new - last_new - 1 if line.new else (line.old or 0) - last_old - 1
        if skipped or not hunks:
            hunks.append(Hunk(skipped, []))
        hunks[-1].lines.append(line)
        last_old, last_new = line.old or last_old + skipped, line.new or last_new + skipped
    return hunks


def _colour(path: str, lines: list[Line]) -> None:
    """The file before and the file after are each code, where their mixture is not."""
    for absent in ("added", "removed"):
        side = [line for line in lines if line.kind != absent]
        if not side or (absent == "added" and all(line.kind == "kept" for line in side)):
            continue
        try:
            found = helpers.colour(path, [line.text for line in side], SECONDS_FOR_COLOURS)
        except OSError as error:
            logger.warning("A diff has no colours, for want of a helper: %s", error)
            return
        if not found:
            return
        for line, colours in zip(side, found, strict=True):
            line.colours = colours


def _mark_edits(lines: list[Line]) -> None:
    """Only where lines were replaced one for one, since other pairings would be guesses."""
    runs = [list(run) for _, run in groupby(lines, key=lambda line: line.kind)]
    for before, after in pairwise(runs):
        if (before[0].kind, after[0].kind, len(before)) == ("removed", "added", len(after)):
            for pair in zip(before, after, strict=True):
                _mark_edit(*pair)


def _mark_edit(before: Line, after: Line) -> None:
    if max(len(before.text), len(after.text)) > MAX_LINE_CHARACTERS:
        return
    old, new = _WORD.findall(before.text), _WORD.findall(after.text)
    same_start = _same_start(old, new)
    same_end = _same_start(old[len(same_start) :][::-1], new[len(same_start) :][::-1])
    start, tail = len("".join(same_start)), len("".join(same_end))
    if "".join([*same_start, *same_end]).strip():
        for line in (before, after):
            line.edited = range(start, len(line.text) - tail)


def _same_start(old: list[str], new: list[str]) -> list[str]:
    pairs = zip(old, new, strict=False)
    return [word for word, _ in takewhile(lambda pair: pair[0] == pair[1], pairs)]


def as_html(diff: Diff, takes_comments: bool) -> SafeString:
    """In Python, since a template takes ten times as long over thousands of lines."""
    rows = []
    for hunk in diff.hunks:
        if hunk.skipped > 0:
            rows.append(f'<p class="skipped">{counted(hunk.skipped, "unchanged line")}</p>')
        rows += [_row(line, takes_comments) for line in hunk.lines]
    return SafeString("".join(rows))


def _row(line: Line, takes_comments: bool) -> str:
    side, number = ("new", line.new) if line.new else ("old", line.old)
    numbers = f"<i>{line.old or ''}</i><i>{line.new or ''}</i>"
    gutter = f'<span class="gutter">{numbers}</span>'
    if takes_comments:
        label = f"Comment on {'removed ' * (side == 'old')}line {number}"
        gutter = f'<button class="gutter" tabindex="-1" aria-label="{label}">{numbers}</button>'
    remark = f"<small>{line.remark}</small>" if line.remark else ""
    return (
        f'<div class="line {line.kind}" data-side="{side}" data-line="{number}">'
        f"{gutter}<code>{line.html}</code>{remark}</div>"
    )
