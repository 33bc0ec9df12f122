"""Reads instruction files. A sandboxed command can write them, and they are read outside it."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from sessions_app import decoding
from sessions_app.text import storable

NAMES = ("AGENTS.md", "CLAUDE.md", ".claude/CLAUDE.md")
MAX_INSTRUCTION_BYTES = 64 * 1024
MAX_TOTAL_CHARACTERS = 256 * 1024
MAX_FILES = 100
_CUT = "[Cut here: read the file for the rest.]"
# How a CLAUDE.md takes in another file. Only prose is followed, so never a file such as .env.
_IMPORT = re.compile(r"^```(?s:.*?)^```|`[^`\n]*`|(?<!\S)@([\w./-]{1,200}\.md)\b", re.M)
# What a link may lead to. A project can also hold keys, or the data folder, that a sandbox hides.
_PROSE = re.compile(r"(\.(md|mdc|markdown|rst|txt)|rules|instructions)\Z", re.I)


class Unreadable(Exception):
    """The message goes on from the file's name."""


class Outside(Unreadable):
    pass


def read_inside(path: Path, bound: Path, limit: int = MAX_INSTRUCTION_BYTES) -> tuple[str, bool]:
    """The text, and whether that is all of it. `bound` must have no link in it."""
    try:
        real = path.resolve(strict=True)
        if not real.is_relative_to(bound):
            raise Outside("leads out of the project")
        if real.name != path.name and not _PROSE.search(real.name):
            raise Outside("is a link to a file that is not a document")
        with open(real, "rb", opener=lambda *usual: _open_without_links(real, bound)) as file:
            data = file.read(limit + 1) or b""
        text = decoding.decode(data[:limit], errors="replace") if data else ""
    except (OSError, RuntimeError) as error:
        raise Unreadable("cannot be read") from error
    except decoding.NotText as error:
        raise Unreadable("is a binary file, not text") from error
    return storable(re.sub(r"\r{0,2}\n|\r", "\n", text).strip()), len(data) <= limit


def _open_without_links(real: Path, bound: Path) -> int:
    """A step at a time, since a folder could have become a link after it was resolved."""
    opened = os.open(bound, os.O_RDONLY)
    for name in real.relative_to(bound).parts:
        folder = opened
        try:
            opened = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
        finally:
            os.close(folder)
    return opened


def folders_between(top: Path, bottom: Path) -> list[Path]:
    """From the top down, with both ends."""
    return [folder for folder in (*reversed(bottom.parents), bottom) if folder.is_relative_to(top)]


def name_from(workspace: Path, path: Path) -> str:
    return storable(os.path.relpath(path, workspace))


@dataclass
class Instructions:
    """Gathers files in order, each once."""

    workspace: Path
    bound: Path
    # By name, from the workspace.
    texts: dict[str, str] = field(default_factory=dict)
    unreadable: dict[str, Unreadable] = field(default_factory=dict)
    cut: list[str] = field(default_factory=list)

    @property
    def problems(self) -> list[str]:
        limit = f"{MAX_INSTRUCTION_BYTES >> 10} KiB"
        return [
            *(f"{name} is over {limit}, so the model was given its start." for name in self.cut),
            *(f"{name} {why}, so it was left out." for name, why in self.unreadable.items()),
        ]

    def add_folders(self, folders: Iterable[Path]) -> None:
        for folder in folders:
            for name in NAMES:
                self._add(folder / name)

    def _add(self, path: Path) -> None:
        name = name_from(self.workspace, path)
        if len(self.texts) + len(self.unreadable) > MAX_FILES or not os.path.isfile(path):  # noqa: PTH113
            return
        try:
            text, is_whole = read_inside(path, self.bound)
            text = text if is_whole else f"{text}\n{_CUT}"
            # One of the names is often a link to the other, or a copy of it.
            if not text or text in self.texts.values():
                return
            room = MAX_TOTAL_CHARACTERS - sum(map(len, self.texts.values()))
            if len(text) > room or len(self.texts) == MAX_FILES:
                raise Unreadable("is past the limit for all instructions together")
        except Unreadable as why:
            self.unreadable[name] = why
            return
        self.texts[name] = text
        if not is_whole:
            self.cut.append(name)
        for imported in dict.fromkeys(filter(None, _IMPORT.findall(text))):
            self._add(path.parent / imported)
