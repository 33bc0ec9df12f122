"""Finds the process that is at work on a rollout: it keeps that file open for writing."""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

import psutil

from sessions_app.mirrors.transcripts.story import Live


class Writers:
    def __init__(self) -> None:
        # They are asked first, since a look at every process costs a hundred times as much.
        self._last_seen: dict[str, psutil.Process] = {}

    def of(self, rollouts: Mapping[str, Path]) -> dict[str, Live]:
        sought = {os.path.realpath(path): name for name, path in rollouts.items()}
        found: dict[str, Live] = {}
        likely = {self._last_seen.pop(path, None) for path in sought}
        for process in _likeliest_first({each for each in likely if each}):
            with suppress(psutil.Error):
                for path in sought.keys() & _written_by(process):
                    found[sought[path]] = Live(since=round(process.create_time() * 1000))
                    self._last_seen[path] = process
            if len(found) == len(sought):
                break
        return found


def _likeliest_first(known: set[psutil.Process]) -> Iterator[psutil.Process]:
    yield from known
    yield from sorted(psutil.process_iter(["name"]), key=lambda each: not _is_codex(each))


def _is_codex(process: psutil.Process) -> bool:
    with suppress(psutil.Error):
        return "codex" in process.name().lower()
    return False


def _written_by(process: psutil.Process) -> set[str]:
    """Only Linux tells a writer from a pager, so elsewhere the program's name must."""
    if not psutil.LINUX:
        return {file.path for file in process.open_files()} if _is_codex(process) else set()
    return {file.path for file in process.open_files() if file.mode != "r"}
