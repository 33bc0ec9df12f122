"""What such a tool must supply to have its files read. Nothing here touches the disk."""

from collections import Counter
from pathlib import PurePath
from typing import Any

from sessions_app.mirrors.judged import JudgedTurn, TranscriptHead
from sessions_app.mirrors.transcripts.story import Live
from sessions_app.text import clip

Row = dict[str, Any]
Reading = tuple[TranscriptHead, list[JudgedTurn]]

MAX_KINDS_PASSED_OVER = 20


class Reader:
    """Is given one file's rows in order, and can be asked at any time what they say."""

    def __init__(self) -> None:
        self.passed_over: Counter[str] = Counter()

    def add(self, row: Row) -> None:
        """A row of an unexpected shape may raise the error that it causes, and is passed over."""
        raise NotImplementedError

    def judge(self, live: Live | None) -> Reading | None:
        """None until there is a turn. `live` is None unless a process is known to be at work.

        What it has returned must never be changed: the writer compares it with the next reading.
        """
        raise NotImplementedError

    def pass_over(self, kind: object) -> None:
        name = clip(str(kind), 60)
        has_room = name in self.passed_over or len(self.passed_over) < MAX_KINDS_PASSED_OVER
        self.passed_over[name if has_room else "others"] += 1


class Format:
    """Where one tool keeps its transcripts, and how they are told from other files."""

    def is_transcript(self, path: PurePath) -> bool:
        """By the end of its path."""
        raise NotImplementedError

    def is_home(self, names: set[str]) -> bool:
        """By the names in a folder. In a home, only transcripts and their sidecars are opened."""
        raise NotImplementedError

    def opens(self, row: Row) -> bool:
        """Whether this tool wrote the row, which is one of a file's first."""
        raise NotImplementedError

    def sidecar(self, path: PurePath) -> PurePath | None:
        """The small JSON file that says more of this transcript, if it can have one."""
        return None

    def reader(self, path: PurePath, sidecar: Row | None) -> Reader:
        raise NotImplementedError
