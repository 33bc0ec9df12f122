"""The parts of a person's repository that a command needs, and those that it must not change.

Git runs what its hooks and its config name, and the person's git is in no sandbox.
"""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import NamedTuple

# `commondir` would send git to other hooks and another config, and each worktree has one.
_OBEYED = ("hooks", "config", "config.worktree", "commondir", "worktrees")
# Where one of these is missing, no mount can keep it from being made.
NEVER_MADE = ("commondir", "config.worktree")
_SHARED_BY_WORKTREES = ("objects", "refs", "logs")
_WORK_TREE = re.compile(rb'^\s*worktree = "?(.+?)"?$', re.M)
_CONFIG_BYTES = 1 << 16


class Repository(NamedTuple):
    # Some of these may not exist.
    writable: tuple[Path, ...] = ()
    read_only: tuple[Path, ...] = ()


def of(project: Path) -> Repository:
    git = project / ".git"
    if git.is_symlink() or not git.exists():
        return Repository()
    if git.is_dir():
        return Repository((git,), _all_obeyed(git))
    if own := _worktree_folder(git):
        common = own.parent.parent
        shared = (common / name for name in _SHARED_BY_WORKTREES)
        return Repository((own, *shared), (git, common, own / "gitdir", *_obeyed(own)))
    if own := _submodule_folder(git):
        return Repository((own,), (git, *_all_obeyed(own)))
    return Repository(read_only=(git,))


def _all_obeyed(git: Path) -> tuple[Path, ...]:
    return tuple(chain(*map(_obeyed, _with_submodules(git))))


def _obeyed(git: Path) -> list[Path]:
    paths = [git / name for name in _OBEYED]
    # A link cannot be mounted over, so only a read-only folder keeps it in place.
    return [git] if any(path.is_symlink() for path in paths) else paths


def _with_submodules(git: Path) -> Iterator[Path]:
    # What is not there cannot be made read-only.
    with suppress(OSError):
        (git / "hooks").mkdir()
    yield git
    if (git / "modules").is_symlink():
        return
    for parent, folders, files in os.walk(git / "modules"):
        if "HEAD" in files:
            folders.clear()
            yield from _with_submodules(Path(parent))


def _worktree_folder(pointer: Path) -> Path | None:
    """A model could have written the pointer, so it counts only if that folder points back."""
    with suppress(OSError, ValueError, RuntimeError):
        folder = _pointed_at(pointer).resolve(strict=True)
        is_elsewhere = folder.parent.name == "worktrees" and pointer.parent not in folder.parents
        if is_elsewhere and _pointed_at(folder / "gitdir").resolve() == pointer:
            return folder
    return None


def _submodule_folder(pointer: Path) -> Path | None:
    """It too counts only if it points back, which it does in its config."""
    with suppress(OSError, ValueError, RuntimeError):
        folder = _pointed_at(pointer).resolve(strict=True)
        is_elsewhere = "modules" in folder.parts and pointer.parent not in folder.parents
        if is_elsewhere and (folder / "config").is_file():
            with (folder / "config").open("rb") as config:
                back = _WORK_TREE.search(config.read(_CONFIG_BYTES))
            if back and (folder / os.fsdecode(back[1])).resolve() == pointer.parent:
                return folder
    return None


def _pointed_at(file: Path) -> Path:
    if not file.is_file():
        raise ValueError(file)
    with file.open("rb") as opened:
        return file.parent / os.fsdecode(opened.readline(4096).removeprefix(b"gitdir:").strip())
