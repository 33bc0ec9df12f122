"""Works out the merge of kept work into the branch that its session began from."""

from pathlib import Path

import msgspec

from sessions_app.refusals import Conflict
from sessions_app.review import checkout
from sessions_app.review.bench import Bench
from sessions_app.review.origin import Origin
from sessions_app.review.repository import Difference, Repository, listed, named
from sessions_app.review.source import Source

_CONFLICTED, _BAD_USAGE = 1, 129


class InTheWay(Conflict):
    def __init__(self, sentence: str, paths: list[str]) -> None:
        super().__init__(f"{sentence}: {named(paths)}. Nothing was changed.")
        self.paths = paths


class Merge(msgspec.Struct, frozen=True):
    branch: str
    before: str
    after: str
    # Where that branch is checked out. Empty if it is nowhere, and only its ref moves.
    folder: str
    differences: list[Difference]


def plan(bench: Bench, began: Origin, commit: str, message: str) -> Merge:
    """Changes nothing in the source."""
    source, branch = bench.source, began.base_branch
    if not branch:
        raise Conflict(
            "The session began from a detached HEAD, so there is no branch to merge into."
        )
    if not (before := source.git.commit_at(f"refs/heads/{branch}")):
        raise Conflict(f"The branch {branch}, which the session began from, no longer exists.")
    source.require_calm()
    if not bench.git.contains(before, began.checkouts[0].commit):
        raise Conflict(
            f"{branch} no longer has the commit that the session began from, and a merge would "
            "bring it back. Keep the branch, and rebase it."
        )
    after = _merged(bench, branch, before, commit, message)
    folder = source.checkout_of(branch)
    merge = Merge(branch, before, after, folder, bench.git.differences(before, after))
    if folder:
        require_clear(merge, bench.folder)
    return merge


def require_clear(merge: Merge, scratch: Path) -> None:
    source = Source.around(Path(merge.folder))
    source.require_calm()
    if paths := checkout.in_the_way(source, merge.before, merge.differences, scratch):
        raise InTheWay(f"Uncommitted work in {source.top} is in the way of the merge", paths)


def _merged(bench: Bench, branch: str, before: str, commit: str, message: str) -> str:
    if bench.git.contains(before, commit):
        return before
    if bench.git.contains(commit, before):
        return commit
    options = ["--write-tree", "--name-only", "--no-messages", "-z"]
    merger = _with_attributes(bench, before)
    done = merger.call("merge-tree", *options, before, commit, ok=[0, _CONFLICTED, _BAD_USAGE])
    if done.returncode == _BAD_USAGE:
        raise Conflict(f"{branch} has moved on, and to merge into it needs git 2.38 or newer.")
    tree, *conflicted = done.stdout.decode(errors="surrogateescape").rstrip("\0").split("\0")
    if done.returncode == _CONFLICTED:
        raise InTheWay(f"The work conflicts with {branch} in", conflicted or ["a renamed folder"])
    return bench.commit(tree, [before, commit], message)


def _with_attributes(bench: Bench, commit: str) -> Repository:
    """git reads `-merge`, `binary` and `merge=union` only from files on disk."""
    (folder := bench.folder / "attributes").mkdir()
    git = Repository(folder, env=bench.git.env).using(
        GIT_WORK_TREE=folder, GIT_INDEX_FILE=bench.folder / "attributes-index"
    )
    git.run("read-tree", commit)
    rules = git.fields("ls-files", "-z", ":(glob)**/.gitattributes")
    git.run("checkout-index", "-z", "--stdin", input=listed(rules))
    return git
