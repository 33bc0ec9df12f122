"""The person's repository, which a session is cloned from and its work is kept in."""

from dataclasses import dataclass
from pathlib import Path

from sessions_app.files.git import GitFailed
from sessions_app.refusals import Conflict, Invalid
from sessions_app.review.repository import Repository, refusing

# What git leaves in its folder while each of these is unfinished.
_OPERATIONS = {
    "MERGE_HEAD": "merge",
    "rebase-merge": "rebase",
    "rebase-apply": "rebase",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
}
_FALLBACK_IDENTITY = ("Turnwatch", "turnwatch@localhost")


class NoRepository(Invalid):
    pass


@dataclass(frozen=True)
class Source:
    top: Path
    git_dir: Path
    # It differs from `git_dir` in a linked worktree.
    common_dir: Path

    @classmethod
    def around(cls, folder: Path) -> "Source":
        places = ["--show-toplevel", "--git-dir", "--git-common-dir"]
        try:
            found = Repository(folder, True).line("rev-parse", "--path-format=absolute", *places)
        except GitFailed as error:
            if "not a git repository" in error.stderr or "in a work tree" in error.stderr:
                raise NoRepository(
                    f"{folder} is not in a git repository, so a session cannot have a branch of "
                    "its own there. Run `git init` and commit, or go without isolation."
                ) from None
            if "dubious ownership" in error.stderr:
                raise GitFailed("Another user owns it: add it to git's safe.directory.") from None
            raise
        # An older git prints the option that it does not know.
        if found.startswith("--path-format"):
            raise GitFailed("A branch of its own needs git 2.31 or newer, and this one is older.")
        if len(lines := found.split("\n")) != len(places):
            raise GitFailed("Its path holds a line break.")
        source = cls(*map(Path, lines))
        if not folder.resolve().is_relative_to(source.top):
            raise NoRepository(f"{folder} is not in its repository's checkout, {source.top}.")
        return source

    @property
    def git(self) -> Repository:
        return Repository(self.top, is_a_persons=True)

    def branch(self) -> str:
        """Empty for a detached HEAD."""
        return self.git.answer("symbolic-ref", "--quiet", "HEAD").removeprefix("refs/heads/")

    def checkout_of(self, branch: str) -> str:
        """The worktree that has it checked out, if any does."""
        folder = self.git.answer("for-each-ref", "--format=%(worktreepath)", f"refs/heads/{branch}")
        return folder if folder and Path(folder).is_dir() else ""

    def identity(self) -> tuple[str, str]:
        name, email = (self.git.answer("config", key) for key in ("user.name", "user.email"))
        return (name, email) if name and email else _FALLBACK_IDENTITY

    def require_commit(self) -> str:
        if commit := self.git.commit_at("HEAD"):
            return commit
        raise Invalid(f"{self.top} has no commit yet, so there is nothing to branch from.")

    def require_calm(self) -> None:
        if operation := unfinished_in(self.git_dir):
            raise Conflict(f"A {operation} is in progress in {self.top}. Finish or abort it first.")


def unfinished_in(git_dir: Path) -> str:
    return next((name for mark, name in _OPERATIONS.items() if (git_dir / mark).exists()), "")


def require_cloneable(folder: Path) -> Source:
    with refusing(f"{folder} cannot be cloned"):
        source = Source.around(folder)
        source.require_commit()
        source.require_calm()
    return source
