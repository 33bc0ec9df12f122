"""Which words of each row can be searched for.

A migration passes its own models' rows, so these read fields and nothing else.
"""

import json
from itertools import accumulate, islice
from pathlib import PurePath

from sessions_app import words
from sessions_app.models import Note, Part, Session, Turn
from sessions_app.vocabulary import PartType

# Of an output, or of one argument of a call, this many characters of distinct words are kept.
SAMPLE_CHARACTERS = 2000
# They are chosen from this many characters at each end.
SAMPLED_AT_EACH_END = 50_000
MAX_ARGUMENTS = 20


def of_session(session: Session) -> list[str]:
    return words.to_store(f"{session.title} {session.model} {PurePath(session.workspace).name}")


def of_turn(turn: Turn) -> list[str]:
    return words.to_store(f"{turn.model} {turn.prompt}")


def of_failure(turn: Turn) -> list[str]:
    return words.to_store(f"{turn.error_message} {turn.error_quote}")


def of_note(note: Note) -> list[str]:
    return words.to_store(note.text)


def of_part(part: Part) -> list[str]:
    if part.type == PartType.REASONING:
        return []
    if part.type != PartType.TOOL:
        return _sample(part.text) if part.type == PartType.OTHER else words.to_store(part.text)
    given = json.loads(part.arguments or "{}")
    values = islice(given.values(), MAX_ARGUMENTS)
    return [*words.to_store(part.name), *(word for v in values for word in _sample(str(v)))]


def of_output(call: Part) -> list[str]:
    return _sample(call.output)


def _sample(text: str) -> list[str]:
    """Words with a digit give way first, since counters and hashes would crowd out an error."""
    if len(text) > 2 * SAMPLED_AT_EACH_END:
        text = f"{text[:SAMPLED_AT_EACH_END]} {text[-SAMPLED_AT_EACH_END:]}"
    found = words.to_store(text)
    ends_first = [word for pair in zip(found, reversed(found), strict=True) for word in pair]
    ranked = sorted(ends_first[: len(found)], key=lambda word: not word.isalpha())
    sizes = accumulate(len(word) + 1 for word in ranked)
    return [word for word, size in zip(ranked, sizes, strict=True) if size <= SAMPLE_CHARACTERS]
