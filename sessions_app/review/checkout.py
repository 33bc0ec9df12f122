"""Brings a merge into a person's checkout, in a way that can be finished after a kill.

`git merge` writes files in place, and leaves a lock that nobody can tell from a live one. Here the
new files are made aside and renamed into place, under an `index.lock` that bears our name.
"""

import os
import shutil
from contextlib import suppress
from pathlib import Path
from uuid import UUID

from sessions_app.refusals import Conflict
from sessions_app.review.repository import SUBMODULE, Difference, Repository, listed
from sessions_app.review.source import Source


def in_the_way(
    source: Source, commit: str, differences: list[Difference], scratch: Path
) -> list[str]:
    """The staged, edited, untracked or ignored files that these differences would overwrite."""
    staged = source.git.fields("diff-index", "--cached", "--name-only", "-z", commit, "--")
    touched = {difference.path for difference in differences}
    folders = {folder for path in touched for folder in _folders_of(path)}
    clashing = {path for path in staged if path in folders or touched & {path, *_folders_of(path)}}
    sparse = _left_out(source, differences)
    found = _obstacles(source, [each for each in differences if each.path not in sparse], scratch)
    return sorted(clashing.union(*found.values()))


class Update:
    def __init__(self, source: Source, root_id: UUID, differences: list[Difference]) -> None:
        self.source, self.differences = source, differences
        self.folder = source.git_dir / f"turnwatch-{root_id}"
        self._files = self.folder / "files"
        self._due = self.folder / "due"
        self._lock = source.git_dir / "index.lock"
        self._signature = f"Turnwatch is merging the session {root_id}.\n".encode()

    def lock(self) -> None:
        """The person's own git then waits, as it would for any other."""
        if self._is_locked():
            return
        self.folder.mkdir(exist_ok=True)
        (signed := self.folder / "signature").write_bytes(self._signature)
        try:
            os.link(signed, self._lock)
        except FileExistsError:
            raise Conflict(f"Another git command holds {self._lock}. Try again.") from None

    def stage(self, commit: str) -> None:
        """Here the disk may prove full, and none of the person's files has been touched."""
        for folder in {(self.source.top / each.path).parent for each in self.differences}:
            existing = next(place for place in (folder, *folder.parents) if place.is_dir())
            if not os.access(existing, os.W_OK):
                raise Conflict(f"{existing} cannot be written to. Nothing was changed.")
        self._files.mkdir()
        # Filters may be scripts in the person's checkout. But its attributes outrank the commit's.
        has_new_rules = any(Path(each.path).name == ".gitattributes" for each in self.differences)
        top = self._files if has_new_rules else self.source.top
        staging = Repository(top, is_a_persons=True).using(
            GIT_DIR=self.source.git_dir,
            GIT_WORK_TREE=top,
            GIT_INDEX_FILE=self.folder / "staging-index",
        )
        staging.run("read-tree", commit)
        paths = (each.path for each in self.differences if _is_file(each.new[0]))
        staging.run(
            "checkout-index", f"--prefix={self._files}/", "-z", "--stdin", input=listed(paths)
        )
        self._due.touch()

    def apply(self) -> None:
        """May be repeated. A file that the person has edited in the meantime stays as it is."""
        if not self._due.exists():
            return
        self.lock()
        sparse = _left_out(self.source, self.differences)
        blocked = sparse.union(_obstacles(self.source, self.differences, self.folder))
        free = [each for each in self.differences if each.path not in blocked]
        for each in free:
            if _is_file(each.old[0]) and not _is_file(each.new[0]):
                self._remove(each.path)
        for each in free:
            if _is_file(each.new[0]) and os.path.lexists(self._files / each.path):
                self._place(each.path)
        self._write_index(sparse)

    def release(self) -> None:
        self._due.unlink(missing_ok=True)
        shutil.rmtree(self.folder, ignore_errors=True)
        if self._is_locked():
            self._lock.unlink()

    def _is_locked(self) -> bool:
        try:
            return self._lock.read_bytes() == self._signature
        except FileNotFoundError:
            return False

    def _remove(self, path: str) -> None:
        (self.source.top / path).unlink()
        with suppress(OSError):
            for parent in Path(path).parents[:-1]:
                (self.source.top / parent).rmdir()

    def _place(self, path: str) -> None:
        staged, target = self._files / path, self.source.top / path
        if target.parent.resolve() != target.parent:
            return  # A link that differs from its folder only in case, where the disk ignores that.
        target.parent.mkdir(parents=True, exist_ok=True)
        if target.is_dir() and not target.is_symlink():
            for empty, _, _ in os.walk(target, topdown=False):
                Path(empty).rmdir()
        if staged.lstat().st_dev != target.parent.stat().st_dev:
            beside = target.with_name(f".{self.folder.name}")
            beside.unlink(missing_ok=True)
            staged = Path(shutil.copy2(staged, beside, follow_symlinks=False))
        staged.replace(target)

    def _write_index(self, sparse: set[str]) -> None:
        real, draft = self.source.git_dir / "index", self.folder / "index"
        draft.with_suffix(".lock").unlink(missing_ok=True)
        shutil.copy2(real, draft)
        drafting = self.source.git.using(GIT_INDEX_FILE=draft)
        drafting.set_entries({each.path: each.new for each in self.differences})
        if out := [
            each.path for each in self.differences if each.path in sparse and int(each.new[0])
        ]:
            drafting.run("update-index", "--skip-worktree", "-z", "--stdin", input=listed(out))
        drafting.run("update-index", "-q", "--unmerged", "--ignore-submodules", "--refresh")
        draft.replace(real)


def _left_out(source: Source, differences: list[Difference]) -> set[str]:
    """The files that a sparse checkout does without. Nobody has deleted them."""
    missing = {each.path for each in differences if not os.path.lexists(source.top / each.path)}
    rows = source.git.fields("ls-files", "-t", "-z") if missing else []
    return missing & {row[2:] for row in rows if row.startswith("S")}


def _folders_of(path: str) -> list[str]:
    return [str(folder) for folder in Path(path).parents[:-1]]


def _obstacles(source: Source, differences: list[Difference], scratch: Path) -> dict[str, set[str]]:
    """For each path that cannot be changed without loss, the files that are the cause."""
    old = {each.path: each.old for each in differences if _is_file(each.old[0])}
    # An index of its own, since the person's may tell git to assume that a file is unchanged.
    index = scratch / "obstacles-index"
    for left in (index, index.with_suffix(".lock")):
        left.unlink(missing_ok=True)
    comparing = source.git.using(GIT_INDEX_FILE=index)
    comparing.set_entries(old)
    comparing.run("update-index", "-q", "--refresh")
    edited = set(comparing.fields("diff-files", "--name-only", "-z"))
    found = {path: {path} for path in edited}
    for each in differences:
        if each.path not in old and _is_file(each.new[0]):
            occupants = _occupants(source.top, each.path)
            if kept := {path for path in occupants if path not in old or path in edited}:
                found[each.path] = kept
    return found


def _occupants(top: Path, path: str) -> set[str]:
    """What stands where a new file is to go: above it, in its place, or below it."""
    for place in reversed([Path(path), *Path(path).parents[:-1]]):
        if not os.path.lexists(top / place):
            return set()
        if not _is_folder(top / place):
            return {str(place)}
    below = (top / path).rglob("*")
    return {str(found.relative_to(top)) for found in below if not _is_folder(found)}


def _is_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()


def _is_file(mode: str) -> bool:
    """As with `git merge`, a submodule's own files stay as they are."""
    return mode != SUBMODULE and int(mode) != 0
