"""Turns a clone into a commit: the agent's own commits, and one more for the rest."""

import shutil
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from sessions_app import workspaces
from sessions_app.models import Session
from sessions_app.refusals import Conflict
from sessions_app.review import conversions, large_files, origin
from sessions_app.review.bench import Bench
from sessions_app.review.origin import Checkout, Origin
from sessions_app.review.repository import SUBMODULE, Entry, Repository, absent, listed, named
from sessions_app.review.source import unfinished_in
from sessions_app.review.withholding import Withheld

_IGNORED_BY_ITS_FILES = "--exclude-per-directory=.gitignore"


@dataclass
class Work:
    """Of the clone, or of one of its submodules. So far it is only on the bench."""

    checkout: Checkout
    bench: Bench
    git_dir: Path
    commit: str = ""
    agents_commits: int = 0
    has_rest: bool = False
    remarks: list[str] = field(default_factory=list)

    @property
    def is_empty(self) -> bool:
        return self.commit == self.checkout.commit

    def send(self) -> None:
        self.bench.send(self.commit)
        large_files.bring_over(self.git_dir, self.bench.source.common_dir)


def assemble(root: Session, began: Origin, benches: Path, message: str) -> list[Work]:
    """The clone's comes first."""
    top = workspaces.scratch_folder(root.pk)
    if not _is_real_folder(top):
        raise Conflict(f"The session's clone, {top}, is gone. Its patch is still on record.")
    done: dict[str, Work] = {}
    for number, checkout in reversed(list(enumerate(began.checkouts))):
        if _is_real_folder(folder := top / checkout.path):
            bench = Bench(benches / str(number), checkout.require_source())
            shutil.copy2(origin.index_of(root.pk, number), bench.folder / "index")
            work = Work(checkout, bench, folder / ".git")
            earlier = f"refs/heads/{root.kept_branch}" if number else root.kept_commit
            kept = bench.source.git.commit_at(earlier) if root.kept_commit else ""
            _Assembler(work, began, folder, done).assemble(kept, message)
            done[checkout.path] = work
    return list(reversed(done.values()))


class _Assembler:
    def __init__(self, work: Work, began: Origin, folder: Path, inner: dict[str, Work]) -> None:
        self.work, self.folder, self.inner = work, folder, inner
        self.git = work.bench.git
        self.files = Repository(folder, env=self.git.env).using(GIT_WORK_TREE=folder)
        self.base = self.git.entries(work.checkout.commit)
        self.withheld = Withheld(began, work.checkout, self.base)
        self._is_real_folder = cache(_is_real_folder)

    def assemble(self, kept_before: str, message: str) -> None:
        work, base = self.work, self.work.checkout.commit
        head = self._agents_head()
        tree = self._tree(self.git.entries(head))
        tips = [tip for tip in (kept_before, head, base) if tip]
        parents = self.git.line("merge-base", "--independent", *tips).split()
        work.has_rest = (
            len(parents) > 1 or self.git.line("show", "-s", "--format=%T", *parents) != tree
        )
        work.commit = work.bench.commit(tree, parents, message) if work.has_rest else parents[0]
        work.agents_commits = int(self.git.line("rev-list", "--count", head, f"^{base}"))
        self._remark(
            "These are copied files, or copies of them, and are left out", self.withheld.found
        )

    def _agents_head(self) -> str:
        work = self.work
        if operation := unfinished_in(work.git_dir):
            raise Conflict(
                f"A {operation} is in progress in the session's clone. Ask the agent to finish or "
                "abort it."
            )
        if head := work.bench.take_head_of(work.git_dir):
            if others := work.bench.left_behind():
                work.remarks.append(
                    f"The clone also has work that is not kept, in: {named(others)}."
                )
            return self.withheld.purge_history(work.bench, work.checkout.commit, head)
        work.remarks.append("The clone's history cannot be read, so only its files are kept.")
        return work.checkout.commit

    def _tree(self, committed: dict[str, Entry]) -> str:
        """As `git add --all` would make it. That would run git in each nested repository."""
        tracked = {path for path, (mode, _) in committed.items() if mode != SUBMODULE}
        dropped = {path for path, (mode, _) in self.base.items() if mode != SUBMODULE} - tracked
        # `git rm --cached` and `git add --renormalize` change no file, and must not be undone.
        self.files.set_entries(
            {path: absent(self.base[path][1]) for path in dropped}
            | {path: committed[path] for path in tracked if committed[path] != self.base.get(path)}
        )
        self._set_submodules(committed)
        unignored = self._new_files()
        present: list[str] = []
        gone: list[str] = []
        for path in sorted(tracked | unignored):
            is_kept = self._is_file(path) and not self.withheld.covers(path)
            (present if is_kept else gone).append(path)
        self.files.run("update-index", "--force-remove", "-z", "--stdin", input=listed(gone))
        self.files.run("update-index", "--add", "--replace", "-z", "--stdin", input=listed(present))
        changed = self._spare_untouched(committed)
        self.withheld.purge_index(self.files)
        self._remark(
            "Your git would pass these through a filter, and they are kept without it",
            conversions.unfiltered(self.work.bench.source, self.files, changed),
        )
        self._remark(
            "The agent stopped tracking these ignored files, so a merge deletes yours",
            {path for path in dropped - unignored if self._is_file(path)},
        )
        ignored = self.files.fields("ls-files", "-z", "--cached", "-i", _IGNORED_BY_ITS_FILES)
        forced = set(ignored) - self.base.keys()
        self._remark("The agent committed these ignored files, which Changes does not show", forced)
        return self.files.line("write-tree")

    def _is_file(self, path: str) -> bool:
        file = self.folder / path
        return self._is_real_folder(file.parent) and (file.is_symlink() or file.is_file())

    def _spare_untouched(self, committed: dict[str, Entry]) -> list[str]:
        """git converts an old file that breaks a newer rule, if only its time has changed.

        Returns the files that do differ from the start.
        """
        staged = self.git.entries(self.files.line("write-tree"))
        differing = {
            path: mode
            for path, (mode, blob) in staged.items()
            if mode != SUBMODULE and (mode, blob) != self.base.get(path)
        }
        untouched = {
            path: (differing[path], self.base[path][1])
            for path in differing.keys() & self.base.keys()
            if committed.get(path) == self.base[path]
            and conversions.holds(self.folder / path, self.base[path][1])
        }
        if untouched:
            self.files.set_entries(untouched)
        return [path for path in differing if path not in untouched]

    def _set_submodules(self, committed: dict[str, Entry]) -> None:
        entries, unknown = {}, set()
        for path in (path for path, (mode, _) in self.base.items() if mode == SUBMODULE):
            if work := self.inner.get(str(Path(self.work.checkout.path, path))):
                entries[path] = (SUBMODULE, work.commit)
            elif not _is_real_folder(self.folder / path):
                entries[path] = absent(self.base[path][1])
            else:
                if committed.get(path, ("", ""))[0] == SUBMODULE:
                    entries[path] = committed[path]
                if any((self.folder / path).iterdir()):
                    unknown.add(path)
        if entries:
            self.files.set_entries(entries)
        self._remark("These submodules were not cloned, so no file in them is kept", unknown)

    def _new_files(self) -> set[str]:
        """A nested repository counts as a plain folder, or its files would be lost."""
        index = self.work.bench.folder / "listing-index"
        shutil.copy2(self.work.bench.folder / "index", index)
        listing = self.files.using(GIT_INDEX_FILE=index)
        opened: set[str] = set()
        while True:
            found = listing.fields("ls-files", "-z", "--others", _IGNORED_BY_ITS_FILES)
            # git leaves out a nested repository that has taken the place of a tracked file.
            found += listing.fields("ls-files", "-z", "--killed", _IGNORED_BY_ITS_FILES)
            if not (nested := {path for path in found if path.endswith("/")} - opened):
                return {path for path in found if not path.endswith("/")}
            opened |= nested
            # git looks inside a folder once the index has an entry there.
            placeholder = ("100644", self.work.checkout.commit)
            listing.set_entries({f"{path}.turnwatch-placeholder": placeholder for path in nested})

    def _remark(self, sentence: str, paths: set[str]) -> None:
        if paths:
            whole = [str(Path(self.work.checkout.path, path)) for path in sorted(paths)]
            self.work.remarks.append(f"{sentence}: {named(whole)}.")


def _is_real_folder(path: Path) -> bool:
    """With no link on the way to it."""
    return path.is_dir() and path.resolve() == path
