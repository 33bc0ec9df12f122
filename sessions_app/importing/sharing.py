"""Shares a large history between processes, since reading it takes longer than storing it."""

import gc
import multiprocessing
import os
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool

from django.db import connection

from sessions_app.doorbell import doorbell
from sessions_app.importing import choosing
from sessions_app.importing.entries import Entry, Outcome, in_order
from sessions_app.importing.files import Import
from sessions_app.refusals import Conflict

# One writes while the others read. With more, they would only wait for the database.
MAX_PROCESSES = 3
WORTH_SHARING_BYTES = 20 * 1000**2
# Python's default of 700 has it search the rows that are being built, again and again.
_OBJECTS_PER_COLLECTION = 50_000
_SHARE_BYTES, _SHARE_FILES = 4 * 1000**2, 40


class SharedImport:
    """An `Import` of files on disk, for a command that has no threads and no transaction open."""

    def __init__(self, entries: list[Entry], actor: str) -> None:
        self._actor = actor
        transcripts = [each for each in in_order(entries) if choosing.is_transcript(each.path)]
        is_large = sum(each.size for each in transcripts) >= WORTH_SHARING_BYTES
        self._shared = transcripts if is_large and transcripts[1:] and _can_fork() else []
        taken = set(map(id, self._shared))
        self._own = Import((each for each in entries if id(each) not in taken), actor)
        self._done = 0

    @property
    def total(self) -> int:
        return self._own.total + len(self._shared)

    @property
    def done(self) -> int:
        return self._own.done + self._done

    def __iter__(self) -> Iterator[Outcome]:
        if self._shared:
            yield from self._in_other_processes()
        yield from self._own

    def _in_other_processes(self) -> Iterator[Outcome]:
        connection.close()
        if connection.vendor == "postgresql":
            connection.close_pool()  # type: ignore[attr-defined]
        gc.freeze()  # Or each collection would copy every page that the processes share.
        count, context = min(MAX_PROCESSES, _cores()), multiprocessing.get_context("fork")
        pool = ProcessPoolExecutor(count, context, gc.set_threshold, (_OBJECTS_PER_COLLECTION,))
        try:
            shares = _shares(self._shared)
            results = [pool.submit(_import, files, self._actor, at) for at, files in shares]
            for (_, files), result in zip(shares, results, strict=True):
                outcomes = result.result()
                self._done += len(files)
                yield from outcomes
        except BrokenProcessPool:
            yield Conflict("A process of this import was killed. Import again to complete it.")
        finally:
            pool.shutdown(cancel_futures=True)


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else 1


def _can_fork() -> bool:
    is_alone = threading.active_count() == 1 or connection.vendor == "postgresql"
    return _cores() > 1 and is_alone and not connection.in_atomic_block


def _shares(entries: list[Entry]) -> list[tuple[int, list[Entry]]]:
    """Each with the number of files before it."""
    shares: list[tuple[int, list[Entry]]] = []
    for at, entry in enumerate(entries):
        last = shares[-1][1] if shares else []
        if not last or len(last) == _SHARE_FILES or sum(e.size for e in last) > _SHARE_BYTES:
            shares.append((at, []))
        shares[-1][1].append(entry)
    return shares


def _import(entries: list[Entry], actor: str, files_before: int) -> list[Outcome]:
    outcomes = list(Import(entries, actor, files_before))
    doorbell().flush(timeout=0.1)
    return outcomes
