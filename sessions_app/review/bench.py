"""A repository of our own, in which Keep builds its commits. It borrows the source's objects.

The model can write all of the clone's `.git`, so git is never pointed at that.
"""

import os
import shutil
from pathlib import Path

from sessions_app.files.git import GitFailed
from sessions_app.review import conversions, large_files
from sessions_app.review.repository import Repository
from sessions_app.review.source import Source

_MAX_HEAD_BYTES = 4096
_CHECKED_FETCH = ["-c", "fetch.fsckObjects=true", "fetch", "--quiet", "--no-tags"]
_NO_EXTRAS = ["--no-write-fetch-head", "--no-recurse-submodules", "--no-auto-gc"]


class Bench:
    def __init__(self, folder: Path, source: Source) -> None:
        self.folder, self.source = folder, source
        name, email = source.identity()
        self.git = Repository(folder).using(
            GIT_DIR=folder,
            GIT_AUTHOR_NAME=name,
            GIT_AUTHOR_EMAIL=email,
            GIT_COMMITTER_NAME=name,
            GIT_COMMITTER_EMAIL=email,
        )
        folder.mkdir()
        hashes = source.git.line("rev-parse", "--show-object-format")
        creating = self.git.using(GIT_DEFAULT_REF_FORMAT="files")
        creating.run("init", "--quiet", "--bare", "--template=", f"--object-format={hashes}")
        with (folder / "config").open("a") as config:
            config.write(large_files.filter_config())
        conversions.adopt(source, folder)
        self._borrow(folder)

    def take_head_of(self, git_dir: Path) -> str:
        """Copies in what a clone has checked out, with each object verified. Empty if it cannot.

        The clone is read through a repository that has its refs and objects, and our config.
        """
        head, view = git_dir / "HEAD", self.folder / "view"
        places = [git_dir / name for name in ("HEAD", "refs", "packed-refs", "objects")]
        if any(place.resolve() != place for place in places) or not head.is_file():
            return ""
        self._borrow(view, git_dir / "objects")
        shutil.copyfile(self.folder / "config", view / "config")
        with head.open("rb") as file:
            (view / "HEAD").write_bytes(file.read(_MAX_HEAD_BYTES))
        (view / "refs").symlink_to(git_dir / "refs")
        if (git_dir / "packed-refs").is_file():
            (view / "packed-refs").symlink_to(git_dir / "packed-refs")
        try:
            self.git.run(*_CHECKED_FETCH, *_NO_EXTRAS, view, "HEAD:refs/agent")
        except GitFailed:
            return ""
        return self.git.commit_at("refs/agent")

    def left_behind(self) -> list[str]:
        """After `take_head_of`: the clone's stash, and its branches that the head lacks."""
        view = self.git.using(GIT_DIR=self.folder / "view")
        how = ("--no-merged=HEAD", "--format=%(objectname) %(refname:short)")
        rows = view.answer("for-each-ref", *how, "refs/heads", "refs/stash").splitlines()
        tips = (row.partition(" ") for row in rows)
        return [name for tip, _, name in tips if not self.source.git.commit_at(tip)]

    def commit(self, tree: str, parents: list[str], message: str) -> str:
        options = [word for parent in parents for word in ("-p", parent)]
        return self.git.line("commit-tree", *options, tree, input=message.encode())

    def send(self, commit: str) -> None:
        """Copies its objects to the source. No ref there names them yet."""
        self.git.run("update-ref", "refs/sent", commit)
        self.source.git.run(*_CHECKED_FETCH, *_NO_EXTRAS, "--refmap=", self.folder, "refs/sent")
        large_files.bring_over(self.folder, self.source.common_dir)

    def _borrow(self, git_dir: Path, *others: Path) -> None:
        lenders = [self.source.common_dir / "objects", *others]
        (git_dir / "objects/info").mkdir(parents=True, exist_ok=True)
        lines = b"".join(os.fsencode(f"{lender}\n") for lender in lenders)
        (git_dir / "objects/info/alternates").write_bytes(lines)
        if (shallow := self.source.common_dir / "shallow").exists():
            shutil.copyfile(shallow, git_dir / "shallow")
