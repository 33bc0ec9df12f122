"""The sessions that other tools keep in their usual folders here. No transcript is opened."""

import os
import time
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from django.conf import settings

from sessions_app.config.schema import Watch
from sessions_app.mirrors import sources
from sessions_app.mirrors.transcripts.source import FolderSource

MOST_COUNTED = 1000
MOST_FOLDERS = 5000
# An open page is drawn again every second or two.
RECOUNT_SECONDS = 10


@dataclass(frozen=True)
class Found:
    kind: str
    title: str
    home: Path
    sessions: int
    has_more: bool


def unwatched() -> list[Found]:
    found = []
    for source in sources.registry().values():
        if isinstance(source, FolderSource):
            home = source.home_of(usual_watch(source.name))
            watches = (watch for watch in settings.TURNWATCH.watch if watch.kind == source.name)
            if home not in map(source.home_of, watches):
                found.append(_look(source, home, time.monotonic() // RECOUNT_SECONDS))
    return [each for each in found if each.sessions]


def usual_watch(kind: str) -> Watch:
    """Named as by `up --watch`, so that either way leads to the same sessions."""
    return Watch(name=str(kind), kind=str(kind))


@lru_cache(maxsize=8)
def _look(source: FolderSource, home: Path, period: float) -> Found:
    sessions, has_more = 0, False
    for walked, (folder, _, names) in enumerate(os.walk(home / source.transcripts_folder)):
        paths = (Path(folder, name) for name in names)
        sessions += sum(source.is_transcript(p) and source.root_file(p) == p for p in paths)
        if has_more := sessions > MOST_COUNTED or walked >= MOST_FOLDERS:
            break
    return Found(source.name, source.title, home, min(sessions, MOST_COUNTED), has_more)
