"""Gathers the transcripts of one import, so that many new sessions share a transaction."""

from dataclasses import dataclass
from datetime import timedelta

from django.db import DatabaseError
from django.utils import timezone

from sessions_app.importing import mirroring
from sessions_app.importing.entries import UNSTORABLE, Entry, Imported, Outcome, noting_refusal
from sessions_app.mirrors import bulk, writer
from sessions_app.mirrors.writer import Mirror

# Only the first few sessions of an import, and those of the last day, can need a person.
FIRST_FEW, LATELY = 10, timedelta(days=1)
_MOST_FILES, _MOST_BYTES = 40, 20 * 1000**2


@dataclass
class _Waiting:
    entry: Entry
    mirror: Mirror
    remark: str
    weight: int


class History:
    def __init__(self, actor: str, seen: int = 0) -> None:
        self._actor = actor
        self._waiting: list[_Waiting] = []
        self._seen = seen

    def __len__(self) -> int:
        return len(self._waiting)

    def add(self, entry: Entry, mirror: Mirror, remark: str) -> list[Outcome]:
        """Gives the outcomes of those that were stored to make room for it."""
        is_old = writer.as_of(mirror.transcript) < timezone.now() - LATELY
        mirror.quiet = is_old and self._seen >= FIRST_FEW
        self._seen += 1
        new = _Waiting(entry, mirror, remark, bulk.weight_of(mirror))
        together = [*self._waiting, new]
        is_full = (
            len(together) > _MOST_FILES
            or sum(each.weight for each in together) > bulk.room()
            or sum(each.entry.size for each in together) > _MOST_BYTES
        )
        outcomes = self.store() if is_full else []
        self._waiting.append(new)
        return outcomes

    def store(self) -> list[Outcome]:
        waiting, self._waiting = self._waiting, []
        try:
            ids = bulk.write_new([each.mirror for each in waiting], self._actor)
        except (DatabaseError, *UNSTORABLE):
            ids = {}  # One by one, the file at fault is named.
        outcomes: list[Outcome] = []
        for at, each in enumerate(waiting):
            entry, session_id, kept = each.entry, ids.get(at), ""
            with noting_refusal(entry.name, outcomes):
                if session_id is None:
                    [(session_id, kept)] = mirroring.store_all(
                        [each.mirror], entry.size, self._actor
                    )
                outcomes.append(Imported(session_id, kept or each.remark, entry.name))
        return outcomes
