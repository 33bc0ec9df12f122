"""Which words of each row can be searched for.

A migration passes its own models' rows, so these read fields and nothing else.
"""

import json
from itertools import islice
from pathlib import PurePath
from typing import Protocol

from sessions_app import words
from sessions_app.models import Note, Session, Turn
from sessions_app.vocabulary import PartType

# Of an output, or of one argument of a call, this many characters of distinct words are kept.
SAMPLE_CHARACTERS = 2000
# They are chosen from this many characters at each end.
SAMPLED_AT_EACH_END = 50_000
# Where this many at each end hold enough words, the rest is not looked at.
_FIRST_LOOK = 1200
MAX_ARGUMENTS = 20
# The words of an ASCII text are at most this many times as long as the text, humps included.
_MOST_GROWTH = 12


class PartLike(Protocol):
    """A part, or what a source says of one."""

    @property
    def type(self) -> str: ...
    @property
    def text(self) -> str: ...
    @property
    def name(self) -> str: ...
    @property
    def arguments(self) -> str: ...
    @property
    def output(self) -> str: ...


def of_session(session: Session) -> list[str]:
    return words.to_store(f"{session.title} {session.model} {PurePath(session.workspace).name}")


def of_turn(turn: Turn) -> list[str]:
    return words.to_store(f"{turn.model} {turn.prompt}")


def of_failure(turn: Turn) -> list[str]:
    return words.to_store(f"{turn.error_message} {turn.error_quote}")


def of_note(note: Note) -> list[str]:
    return words.to_store(note.text)


def of_part(part: PartLike) -> list[str]:
    if part.type == PartType.REASONING:
        return []
    if part.type != PartType.TOOL:
        return _sample(part.text) if part.type == PartType.OTHER else words.to_store(part.text)
    given = json.loads(part.arguments or "{}")
    values = islice(given.values(), MAX_ARGUMENTS)
    return [*words.to_store(part.name), *(word for v in values for word in _sample(str(v)))]


def of_output(call: PartLike) -> list[str]:
    return _sample(call.output)


def _sample(text: str) -> list[str]:
    """Words with a digit give way first, since counters and hashes would crowd out an error."""
    if text.isascii() and len(text) < SAMPLE_CHARACTERS // _MOST_GROWTH:
        return words.to_store(text) if text else []
    found = _ends_first(text, _FIRST_LOOK)
    if len(text) > 2 * _FIRST_LOOK:
        plain = list(filter(str.isalpha, found))
        if len(kept := _fitting(plain)) < len(plain):
            return kept
        found = _ends_first(text, SAMPLED_AT_EACH_END)
    return _fitting(sorted(found, key=str.isalpha, reverse=True))


def _ends_first(text: str, reach: int) -> list[str]:
    """The words within `reach` characters of either end, taken from the two in turn."""
    found = words.to_store(f"{text[:reach]} {text[-reach:]}" if len(text) > 2 * reach else text)
    half, taken = len(found) // 2, found.copy()
    taken[::2], taken[1::2] = found[: len(found) - half], found[: -half - 1 : -1]
    return taken


def _fitting(ranked: list[str]) -> list[str]:
    return ranked[: f"{' '.join(ranked)} ".count(" ", 0, SAMPLE_CHARACTERS)] if ranked else []
