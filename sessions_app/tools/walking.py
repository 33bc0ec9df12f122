"""Lists a workspace's files as git and a person see them: without what is built or fetched."""

import os
import re
from collections.abc import Iterable, Iterator, Set
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from pathspec import GitIgnoreSpec, PathSpec, Pattern

from sessions_app.tools import disk
from sessions_app.tools.context import ToolError

# Entered only when a call names them.
SKIPPED = frozenset(
    {".git", ".hg", ".svn", ".venv", ".tox", "node_modules", "__pycache__"}
    | {".mypy_cache", ".pytest_cache", ".ruff_cache"}
)
_ROOT = Path()


class _IgnoreFile(NamedTuple):
    folder: Path
    for_files: GitIgnoreSpec
    # `GitIgnoreSpec` takes every path for a file's, and misses a folder that is let back in.
    for_folders: PathSpec[Pattern]


# Each folder with the rules that it holds, outermost first. None inside an ignored folder that the
# call named, where no rule applies.
_Rules = list[_IgnoreFile] | None


class Walk:
    """Paths are relative to the current folder, which is the workspace, if they lie in it."""

    def __init__(self, hidden: Iterable[str] = ()) -> None:
        self.ignored_any = False
        self._hidden = {Path(path).absolute() for path in hidden}

    def files(
        self, start: Path, named: Set[str] = frozenset(), depth: int | None = None
    ) -> Iterator[Path]:
        """In name order. A link to a folder is not followed, nor one that leaves the workspace."""
        rules_in = {start: _rules_down_to(start)}
        for parent, folders, names in os.walk(start):
            here = Path(parent)
            rules = rules_in.pop(here)
            goes_deeper = depth is None or len(here.parts) - len(start.parts) + 1 < depth
            entered = []
            for name in sorted(folders) if goes_deeper else ():
                if self._hidden and (here / name).absolute() in self._hidden:
                    continue
                if name in named or not (name in SKIPPED or self._skips(rules, here / name, "/")):
                    entered.append(name)
                    rules_in[here / name] = _entering(rules, here / name)
            folders[:] = entered
            for name in sorted(names):
                path = here / name
                if (name in named or not self._skips(rules, path)) and self.behind(path):
                    yield path

    def behind(self, path: Path) -> Path | None:
        """The file itself, or the one that it links to. None if that may not be shown."""
        with suppress(OSError, RuntimeError, ValueError):
            if not path.is_symlink():
                return None if self._hidden and path.absolute() in self._hidden else path
            # From the workspace down only, since that may itself lie in a hidden folder.
            real = path.resolve(strict=True).relative_to(Path.cwd())
            if self._hidden.isdisjoint(step.absolute() for step in (real, *real.parents)):
                return real
        return None

    def _skips(self, rules: _Rules, path: Path, suffix: str = "") -> bool:
        is_ignored = _is_ignored(rules, path, suffix)
        self.ignored_any |= is_ignored
        return is_ignored


def _rules_down_to(start: Path) -> _Rules:
    if start.is_absolute():
        return _read(start, ".gitignore")
    rules: _Rules = _read(_ROOT, ".git/info/exclude") + _read(_ROOT, ".gitignore")
    for length in range(len(start.parts)):
        rules = _entering(rules, Path(*start.parts[: length + 1]))
    return rules


def _entering(rules: _Rules, folder: Path) -> _Rules:
    if rules is None or _is_ignored(rules, folder, "/"):
        return None
    return rules + _read(folder, ".gitignore")


def _is_ignored(rules: _Rules, path: Path, suffix: str) -> bool:
    """The innermost rule decides. A folder's suffix is a slash."""
    for folder, for_files, for_folders in reversed(rules or []):
        spec = for_folders if suffix else for_files
        matched = spec.check_file("/".join(path.parts[len(folder.parts) :]) + suffix).include
        if matched is not None:
            return bool(matched)
    return False


def _read(folder: Path, name: str) -> list[_IgnoreFile]:
    try:
        with disk.open_text(folder / name) as (text, _):
            lines = text.read(disk.EDIT_LIMIT).splitlines()
    except (OSError, ToolError):
        return []
    usable = []
    for line in lines:
        with suppress(ValueError):  # Git too passes over a line that is not a pattern.
            GitIgnoreSpec.from_lines([line])
            # To git, `a/**` is what lies inside `a`. To pathspec it is `a` as well.
            usable.append(re.sub(r"/\*\*(/?)$", r"/**/*\1", line))
    return [
        _IgnoreFile(
            folder, GitIgnoreSpec.from_lines(usable), PathSpec.from_lines("gitignore", usable)
        )
    ]
