"""Keeps what `copy` brought in out of every commit, also if the model has committed it."""

from pathlib import PurePosixPath

from sessions_app.review.bench import Bench
from sessions_app.review.origin import Checkout, Origin
from sessions_app.review.repository import Entry, Repository, absent


class Withheld:
    def __init__(self, began: Origin, checkout: Checkout, base: dict[str, Entry]) -> None:
        self._base = base
        self._prefix = PurePosixPath(checkout.path)
        self._paths = set(map(PurePosixPath, began.copied))
        # A `.env` that is the same as a committed `.env.example` is no secret.
        self._blobs = set(began.copied_blobs) - {blob for _, blob in base.values()}
        # What the model had committed, or had copied to another name.
        self.found: set[str] = set()

    def covers(self, path: str) -> bool:
        if not self._paths or path in self._base:
            return False
        whole = self._prefix / path
        return whole in self._paths or not self._paths.isdisjoint(whole.parents)

    def purge_index(self, index: Repository) -> None:
        """Of copies under other names."""
        if self._blobs:
            rows = (row.split("\t", 1) for row in index.fields("ls-files", "--stage", "-z"))
            blobs = ((path, facts.split()[1]) for facts, path in rows)
            self._put_back(index, {path: blob for path, blob in blobs if blob in self._blobs})

    def purge_history(self, bench: Bench, base_commit: str, head: str) -> str:
        """Returns the new head. Commits keep their authors, dates and messages."""
        if not self._paths:
            return head
        commits = bench.git.run("rev-list", "--reverse", "--topo-order", head, f"^{base_commit}")
        changes = bench.git.differences("--stdin", "--no-commit-id", "-m", "--root", input=commits)
        tainted = {
            change.path: change.new[1]
            for change in changes
            if self.covers(change.path) or change.new[1] in self._blobs
        }
        if not tainted:
            return head
        index = bench.git.using(GIT_INDEX_FILE=bench.folder / "purged-index")
        renamed: dict[bytes, bytes] = {}
        for commit in commits.split():
            index.run("read-tree", commit.decode())
            self._put_back(index, tainted)
            stored = index.run("cat-file", "commit", commit.decode())
            rewritten = _rewritten(stored, index.run("write-tree").strip(), renamed)
            saved = index.run("hash-object", "-w", "-t", "commit", "--stdin", input=rewritten)
            renamed[commit] = saved.strip()
        return renamed[head.encode()].decode()

    def _put_back(self, index: Repository, blobs: dict[str, str]) -> None:
        self.found.update(blobs)
        index.set_entries({path: self._base.get(path, absent(blobs[path])) for path in blobs})


def _rewritten(commit: bytes, tree: bytes, renamed: dict[bytes, bytes]) -> bytes:
    headers, gap, message = commit.partition(b"\n\n")
    lines = []
    for line in headers.split(b"\n"):
        name, _, value = line.partition(b" ")
        if name == b"tree":
            lines.append(b"tree " + tree)
        elif name == b"parent":
            lines.append(b"parent " + renamed.get(value, value))
        elif name in (b"author", b"committer", b"encoding"):  # A signature would no longer hold.
            lines.append(line)
    return b"\n".join(lines) + gap + message
