"""Instruction files below the workspace, given when the model first touches their folder."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

from sessions_app import tools
from sessions_app.instructions.files import Instructions, folders_between

# Of a command, in which any word may be a path.
MAX_WORDS = 64
_WORD = re.compile(r"""[^\s'"`;&|<>()=:]+""")
_HEADING = "Instructions from {}, for the work in its folder:\n\n"
# What is installed there speaks for another project.
_FOREIGN = {".git", "node_modules", "site-packages"}


def paths_named(name: str, input: dict[str, Any]) -> list[str]:
    if tools.is_command(name):
        return [word[0] for word in islice(_WORD.finditer(tools.subject(name, input)), MAX_WORDS)]
    path = input.get("path") if name in tools.REGISTRY else None
    return [path] if isinstance(path, str) else []


def notes_for(workspace: Path, paths: list[str]) -> dict[str, str]:
    """By the file's name, outermost first."""
    files = Instructions(workspace, workspace)
    files.add_folders(dict.fromkeys(_folders(workspace, paths)))
    texts = files.texts | {name: f"[It {why}.]" for name, why in files.unreadable.items()}
    return {name: _HEADING.format(name) + text for name, text in texts.items()}


def name_in(note: str) -> str:
    before, after = _HEADING.split("{}")
    return note.removeprefix(before).partition(after)[0]


def _folders(workspace: Path, paths: list[str]) -> Iterator[Path]:
    for path in paths:
        with suppress(OSError, ValueError):
            for folder in folders_between(workspace, Path(os.path.realpath(workspace / path)))[1:]:
                if folder.name in _FOREIGN or not folder.is_dir():
                    break
                yield folder
