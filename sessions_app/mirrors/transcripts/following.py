"""Keeps the mirrors of one tool's folder in line with its files and its processes."""

import logging
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING
from uuid import UUID

from django.db import InterfaceError, OperationalError

from sessions_app.config.schema import Watch
from sessions_app.mirrors import bulk, rows, writer
from sessions_app.mirrors.transcripts.inventory import Inventory, Stamp, stamp_of
from sessions_app.mirrors.transcripts.noticing import Noticer
from sessions_app.mirrors.transcripts.story import Live
from sessions_app.mirrors.transcripts.tail import Tail
from sessions_app.mirrors.watching.claim import Claim
from sessions_app.mirrors.watching.letting_go import let_go
from sessions_app.mirrors.writer import Mirror
from sessions_app.vocabulary import TurnState

if TYPE_CHECKING:
    from sessions_app.mirrors.transcripts.source import FolderSource

logger = logging.getLogger(__name__)

# How often the processes of unfinished sessions are looked for.
PULSE_SECONDS = 0.5
# A file that has just grown had a process, though that may not have announced itself yet.
FRESH_SECONDS = 2.0
# What ended this long before the folder was last watched is history, and alerts nobody.
NEWS_SECONDS = 15 * 60
# Finished sessions whose readers are kept, since the next prompt often follows.
MOST_AT_REST = 8
# A batch of history is small, so that a live session's next row does not wait long behind it.
BATCH_FILES, BATCH_BYTES = 40, 4 * 2**20


@dataclass
class _Followed:
    tail: Tail
    stamp: Stamp
    external_id: str = ""
    session_id: UUID | None = None
    live: Live | None = None
    is_open: bool = False
    # Until its file grows.
    is_history: bool = True
    aborted_at: datetime | None = None
    noted: set[str] = field(default_factory=set)


class Follower:
    """One thread calls `run`. Others may read the three public attributes."""

    def __init__(
        self, source: "FolderSource", watch: Watch, claim: Claim, caught_up_to: int | None
    ) -> None:
        self._source, self._watch, self._claim = source, watch, claim
        self._home = source.home_of(watch)
        self.folder = self._home / source.transcripts_folder
        self._inventory = Inventory(watch.name, self.folder, source.is_transcript)
        self._news_since = (caught_up_to / 1000 if caught_up_to else time.time()) - NEWS_SECONDS
        self._followed: dict[Path, _Followed] = {}
        self._waiting: dict[Path, Stamp] = {}
        # The same paths, with the one to read next at the end.
        self._queue: list[Path] = []
        self._unreadable: set[Path] = set()
        self.open_sessions: list[UUID] = []
        self.facts: dict[str, int] = {}

    def run(self, noticer: Noticer, stopping: threading.Event) -> None:
        self.recall()
        pulse_at = 0.0
        while not stopping.is_set():
            paths = noticer.take(0 if self._queue else max(0, pulse_at - time.monotonic()))
            is_due = time.monotonic() >= pulse_at
            pulse_at = time.monotonic() + PULSE_SECONDS if is_due else pulse_at
            self.look(paths, take_pulses=is_due)

    def recall(self) -> None:
        self._inventory.recall()

    def look(self, paths: set[Path], take_pulses: bool = True) -> None:
        """One round: the live sessions among `paths`, and then one batch of the others."""
        self._hear(paths)
        if take_pulses:
            self._take_pulses()
        self._read_some_waiting()
        self._take_stock()

    def _hear(self, paths: set[Path]) -> None:
        changed = self._inventory.changed_among(paths)
        families = set(map(self._source.root_file, self._followed))
        # Children first, or a parent would be flagged for one that has only not been read yet.
        for path in sorted(changed, key=lambda each: -len(each.parts)):
            stamp = changed[path]
            if stamp and self._source.root_file(path) not in families:
                self._waiting[path] = stamp
            else:
                self._waiting.pop(path, None)
                self._refresh([path])
        if len(self._queue) != len(self._waiting) or not self._waiting.keys().isdisjoint(changed):
            self._queue = sorted(self._waiting, key=self._urgency)

    def _urgency(self, path: Path) -> tuple[int, int]:
        family = self._waiting.get(self._source.root_file(path), self._waiting[path])
        return max(family.modified_ns, self._waiting[path].modified_ns), len(path.parts)

    def _read_some_waiting(self) -> None:
        batch: list[Path] = []
        size = 0
        while self._queue and len(batch) < BATCH_FILES and size < BATCH_BYTES:
            batch.append(self._queue.pop())
            size += self._waiting.pop(batch[-1]).size
        self._refresh(batch)

    def _take_pulses(self) -> None:
        unfinished = {path: each for path, each in self._followed.items() if each.is_open}
        lives = self._lives({each.external_id: path for path, each in unfinished.items()})
        for path in sorted(unfinished, key=lambda each: -len(each.parts)):
            each = unfinished[path]
            live = lives.get(each.external_id) or _if_fresh(each.stamp)
            if live != each.live or stamp_of(path) not in (None, each.stamp):
                each.live = live
                self._refresh([path])

    def _lives(self, asked: dict[str, Path]) -> dict[str, Live]:
        return self._source.living(self._home, asked) if asked else {}

    def _refresh(self, paths: list[Path]) -> None:
        """A file that cannot be read or stored is left until it changes, and the rest go on."""
        if not paths:
            return
        self._claim.require()
        try:
            self._store({path: self._read(path) for path in paths})
            self._unreadable.difference_update(paths)
        except (OperationalError, InterfaceError):
            raise
        except Exception as error:
            for path in paths:
                self._give_up(path, error) if len(paths) == 1 else self._refresh([path])

    def _give_up(self, path: Path, error: Exception) -> None:
        trace = None if isinstance(error, OSError) else error
        logger.warning("%s cannot be read: %s", path, error, exc_info=trace)
        self._unreadable.add(path)
        self._followed.pop(path, None)
        self._inventory.note(path, stamp_of(path))

    def _read(self, path: Path) -> Mirror | None:
        stamp, each = stamp_of(path), self._followed.get(path)
        if each is None:
            if stamp is None:
                return None
            each = self._followed[path] = self._take_up(path, stamp)
        elif stamp and stamp != each.stamp:
            each.stamp, each.is_history = stamp, False
        if stamp:
            with suppress(FileNotFoundError):
                each.tail.catch_up()
        mirror = self._mirror(each)
        # A turn that was aborted stays so, though its file is touched or a new process opens it.
        if mirror and not each.is_open and _aborted_at(mirror) not in (None, each.aborted_at):
            mirror = self._ask_its_process(path, each, mirror)
        if mirror is None:
            return None
        each.external_id = mirror.transcript.external_id
        each.is_history &= writer.as_of(mirror.transcript).timestamp() < self._news_since
        witnessed = self._inventory.witness(path, each.stamp, each.noted)
        return replace(mirror, witnessed=witnessed, quiet=each.is_history)

    def _take_up(self, path: Path, stamp: Stamp) -> _Followed:
        stored = self._inventory.original_of(path)
        each = _Followed(Tail(self._source, path, stored.content if stored else b""), stamp)
        if stored and (turn := stored.session.current_turn):
            each.noted = set(stored.witnessed["noted"])
            each.is_history = not turn.is_open
            each.aborted_at = turn.ended_at if turn.state == TurnState.ABORTED else None
        return each

    def _ask_its_process(self, path: Path, each: _Followed, mirror: Mirror) -> Mirror | None:
        """The process first and then the file, since it may write its last rows and leave."""
        external_id = mirror.transcript.external_id
        live = self._lives({external_id: path}).get(external_id)
        stamp = stamp_of(path)
        each.live = live or _if_fresh(stamp or each.stamp)
        if stamp and stamp != each.stamp:
            each.stamp = stamp
            each.tail.catch_up()
        elif each.live is None:
            return mirror
        if live:
            each.is_history = False
        return self._mirror(each)

    def _mirror(self, each: _Followed) -> Mirror | None:
        self._source.remind(each.tail.reader, each.noted)
        return each.tail.mirror(each.live, self._watch.name)

    def _store(self, read: dict[Path, Mirror | None]) -> None:
        mirrors = {path: mirror for path, mirror in read.items() if mirror}
        ids = bulk.write_many(list(mirrors.values()))
        for (path, mirror), session_id in zip(mirrors.items(), ids, strict=True):
            each = self._followed[path] = self._followed.pop(path)
            each.session_id, each.is_open = session_id, mirror.turns[-1].ended_at is None
            each.live, each.aborted_at = each.live if each.is_open else None, _aborted_at(mirror)
            self._inventory.note(path, each.stamp, session_id)
        for path in read:
            self._file_away(path)

    def _file_away(self, path: Path) -> None:
        each = self._followed.get(path)
        if each and (each.is_open or stamp_of(path)):
            self._inventory.note(path, each.stamp)
            if each.is_history and not each.is_open:
                del self._followed[path]
            return
        # The tool has cleaned it up. What was stored stays, as if it had been imported.
        self._followed.pop(path, None)
        if stored := self._inventory.original_of(path):
            let_go(stored.pk)
        self._inventory.note(path, None)

    def _take_stock(self) -> None:
        at_rest = [path for path, each in self._followed.items() if not each.is_open]
        for path in at_rest[:-MOST_AT_REST]:
            del self._followed[path]
        self.open_sessions = [
            each.session_id for each in self._followed.values() if each.is_open and each.session_id
        ]
        caught_up = {} if self._queue else {"caught_up_to": round(time.time() * 1000)}
        self.facts = {"unreadable_sessions": len(self._unreadable), **caught_up}


def _aborted_at(mirror: Mirror) -> datetime | None:
    last = mirror.turns[-1]
    return rows.moment(last.ended_at or 0) if last.state == TurnState.ABORTED else None


def _if_fresh(stamp: Stamp) -> Live | None:
    return Live() if abs(time.time() - stamp.modified_ns / 1e9) < FRESH_SECONDS else None
