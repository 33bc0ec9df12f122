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
    if len(text) > 2 * SAMPLED_AT_EACH_END:
        text = f"{text[:SAMPLED_AT_EACH_END]} {text[-SAMPLED_AT_EACH_END:]}"
    found = words.to_store(text) if text else []
    if text.isascii() and len(text) < SAMPLE_CHARACTERS // _MOST_GROWTH:
        return found
    half = len(found) // 2
    ends_first = found.copy()
    ends_first[::2], ends_first[1::2] = found[: len(found) - half], found[: -half - 1 : -1]
    ranked = sorted(ends_first, key=str.isalpha, reverse=True)
    return ranked[: " ".join(ranked).count(" ", 0, SAMPLE_CHARACTERS)]
