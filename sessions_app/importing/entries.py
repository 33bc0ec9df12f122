"""The files of one import, wherever they lie, and what came of each."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import IO
from uuid import UUID

from django.db import DatabaseError

from sessions_app.importing import choosing
from sessions_app.refusals import Conflict, Invalid, Refused
from sessions_app.text import storable

UNSTORABLE = (OverflowError, RecursionError, ValueError)
Opener = Callable[[], AbstractContextManager[IO[bytes]]]


@dataclass(frozen=True)
class Imported:
    session_id: UUID
    # Why the file changed nothing, or what was left out of it, if that needs saying.
    remark: str = ""
    file: str = field(default="", compare=False)


Outcome = Imported | Refused


@dataclass
class Entry:
    """A file that has not been opened yet."""

    # As messages name it, and as a tool would know it.
    name: str
    path: PurePath
    open: Opener
    # Zero if it is unknown, as for a pipe.
    size: int = 0
    # In any unit that is the same throughout one import.
    modified: float = 0
    open_sidecar: Opener | None = None


def chosen_from(entries: Mapping[PurePath, Entry]) -> list[Entry]:
    """Of all that a zip or an uploaded folder holds, those to read, each with its sidecar."""
    chosen = [entries[path] for path in choosing.chosen_among(entries)]
    for entry in chosen:
        sidecars = (entries[path] for path in choosing.sidecars_of(entry.path) if path in entries)
        entry.open_sidecar = next((sidecar.open for sidecar in sidecars), None)
    return chosen


def in_order(entries: list[Entry]) -> list[Entry]:
    """Transcripts go newest first. The rest keep their order, as our exports need."""
    others: list[Entry] = []
    transcripts: list[Entry] = []
    for entry in entries:
        (transcripts if choosing.is_transcript(entry.path) else others).append(entry)
    return others + sorted(transcripts, key=lambda each: (each.modified, each.name), reverse=True)


@contextmanager
def noting_refusal(name: str, outcomes: list[Outcome]) -> Iterator[None]:
    name = storable(name)
    try:
        yield
    except Refused as refusal:
        outcomes.append(type(refusal)(f"{name}: {refusal}"))
    except DatabaseError as error:
        outcomes.append(Conflict(f"{name}: The database did not take it ({error})."))
    except UNSTORABLE as error:
        outcomes.append(Invalid(f"{name}: It holds a value that cannot be stored ({error})."))
    except OSError as error:
        outcomes.append(Invalid(f"{name}: It cannot be read: {error.strerror or error}."))
