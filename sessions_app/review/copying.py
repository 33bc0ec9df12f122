"""Brings the files that `copy` names, such as `.env`, from the person's checkout into a clone."""

import os
import re
import shutil
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from sessions_app import workspaces
from sessions_app.refusals import Invalid, TooLarge
from sessions_app.review.repository import Repository, named

MAX_FILES = 100_000
MAX_BYTES = 2 * 1024**3


@dataclass
class Copied:
    # From the clone's top.
    paths: list[str] = field(default_factory=list)
    blobs: list[str] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)


def bring(patterns: list[str], folder: Path, top: Path, clone: Repository) -> Copied:
    """The patterns are relative to `folder`. What the clone has already is left as committed."""
    copied = Copied()
    wanted: dict[str, Path] = {}
    for pattern in patterns:
        if not (matches := _matches(folder, pattern)):
            copied.remarks.append(f"Nothing matches {pattern}, so it was not copied.")
        for match in matches:
            wanted.update(_lacking(match, top, clone.folder))
    _require_small(list(wanted.values()))
    for name, found in sorted(wanted.items()):
        target = clone.folder / name
        if os.path.lexists(target) or target.parent.resolve() != target.parent:
            continue
        target.parent.mkdir(parents=True, exist_ok=True)
        if found.is_dir():
            shutil.copytree(found, target, symlinks=True, ignore=_special_files)
        else:
            shutil.copy2(found, target)
            if target.stat().st_size:
                copied.blobs.append(clone.line("hash-object", "--no-filters", "--", name))
        copied.paths.append(name)
    if copied.paths:
        copied.remarks.insert(0, f"Copied {named(copied.paths)}.")
        _exclude(copied.paths, clone.folder / ".git/info/exclude")
    return copied


def _matches(folder: Path, pattern: str) -> list[Path]:
    try:
        found = [folder / pattern] if (folder / pattern).exists() else list(folder.glob(pattern))
    except (ValueError, NotImplementedError) as error:
        raise Invalid(f"copy has a pattern that cannot be used: {pattern!r}.") from error
    return sorted(found)


def _lacking(found: Path, top: Path, clone_top: Path) -> Iterator[tuple[str, Path]]:
    name = found.relative_to(top)
    if {".git", ".."} & set(name.parts) or not (found.is_file() or found.is_dir()):
        return
    target = clone_top / name
    if target.is_dir() and not target.is_symlink() and found.is_dir():
        for inner in found.iterdir():
            yield from _lacking(inner, top, clone_top)
    elif not os.path.lexists(target):
        # A link must not be a way around `workspace_roots`.
        real = found.resolve()
        if not any(real.is_relative_to(root) for root in (top, *workspaces.roots())):
            raise Invalid(f"copy names {name}, a link to a place outside tools.workspace_roots.")
        yield str(name), real


def _require_small(places: list[Path]) -> None:
    count = size = 0
    for place in places:
        for path in place.rglob("*") if place.is_dir() else [place]:
            count, size = count + 1, size + path.lstat().st_size
            if count > MAX_FILES or size > MAX_BYTES:
                raise TooLarge(
                    f"copy names over {MAX_FILES:,} files or {MAX_BYTES // 1024**3} GiB. "
                    "Let setup make them."
                )


def _special_files(folder: str, names: list[str]) -> list[str]:
    paths = (Path(folder, name) for name in names)
    return [p.name for p in paths if not (p.is_symlink() or p.is_file() or p.is_dir())]


def _exclude(paths: list[str], file: Path) -> None:
    """So that the model's own `git add -A` passes them over."""
    escaped = (re.sub(r"([][*?\\ ])", r"\\\1", path).replace("\n", "?") for path in paths)
    file.parent.mkdir(exist_ok=True)
    file.write_bytes(b"".join(os.fsencode(f"/{path}\n") for path in escaped))
