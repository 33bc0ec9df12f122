"""One tree's snapshots: a bare git repository of our own, outside every workspace."""

import fcntl
import os
import secrets
import shutil
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from itertools import islice
from pathlib import Path
from typing import Unpack
from uuid import UUID

import msgspec
from django.conf import settings
from msgspec import Struct

from sessions_app import scratch
from sessions_app.files import batches, disk, git
from sessions_app.files.values import FileChange, change_of

EMPTY_TREE = "4b825dc642cb6eb9a060e54bf8d69288fbee4904"
MISSING = "A snapshot is missing from the store."
LOCK_SECONDS = 120
_STAMP_SECONDS = 1
_BLOBS_AT_ONCE = 16
# The stores that this thread has locked, and the locks' descriptors.
_held: ContextVar[dict[Path, int]] = ContextVar("locked stores")
# git would read the whole index before it compares two trees.
_NO_INDEX = {"GIT_INDEX_FILE": "no-index"}
_LAYOUT = {
    "config": "[core]\nrepositoryformatversion = 0\nbare = true\ncompression = 1\n"
    "protectNTFS = false\nquotePath = false\n[index]\nversion = 4\n",
    # This file outranks any .gitattributes, so no byte is converted and no diff is hidden.
    "info/attributes": "* -text -crlf -eol -filter -ident -working-tree-encoding !diff\n",
    # Written last, since it is what makes the folder a repository.
    "HEAD": "ref: refs/heads/unborn\n",
}


class Folder(Struct, array_like=True, gc=False):
    """A followed folder as it was last listed. An empty stamp matches nothing."""

    stamp: str = ""
    # All that is in it, ignored or not, with NUL between. A folder's name ends in a slash.
    names: bytes = b""
    # The paths of the followed folders in it.
    folders: list[bytes] = []
    # The stamp and version of its .gitignore, if it has one.
    rules: tuple[str, str] | None = None


class State(Struct):
    """What a store remembers between snapshots."""

    # Tells this store from one that was made after it was lost.
    id: str = msgspec.field(default_factory=lambda: secrets.token_hex(8))
    start: str = ""
    # The last snapshot. Later ones that differ have higher numbers.
    tree: str = ""
    number: int = 0
    # By path, which is empty for the top and otherwise ends in a slash.
    folders: dict[bytes, Folder] = {}
    # The stamp and version of each file of `tree` that the index does not answer for.
    recent: dict[bytes, tuple[str, str]] = {}
    # Files that have left `tree`, and may still be in the index.
    dropped: set[bytes] = set()
    # How our index stood when this was saved. Empty while there is none.
    index: str = ""
    # git reads a file anew at every look until the index is from a later second than the file.
    is_index_early: bool = False
    # Permissions that git's two modes would widen.
    private: dict[bytes, int] = {}
    left_out: list[bytes] = []
    # Files that were followed until a rule came to ignore them.
    let_go: set[bytes] = set()
    # How the workspace's own index stood when it was last read.
    their_index: str = ""
    # It had most of the files' contents before the first snapshot.
    is_seeded: bool = False
    refusal: str = ""
    refused_until: float = 0


class Store:
    def __init__(self, root_id: UUID) -> None:
        self.path = Path(settings.WORKSPACES_DIR).resolve() / ".snapshots" / str(root_id)

    def git(self, *arguments: str | bytes, **options: Unpack[git.Options]) -> bytes:
        options |= {"git_dir": self.path, "pass_fds": list(_held.get({}).values())}
        return git.run(*arguments, **options)

    def create(self) -> None:
        self.path.mkdir(mode=0o700, parents=True, exist_ok=True)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """For whatever uses the index or the state. It makes the store if there is none."""
        if self.path in _held.get({}):
            yield
            return
        self.create()
        with (self.path / "lock").open("ab") as file:
            _wait_for_lock(file.fileno())
            token = _held.set({**_held.get({}), self.path: file.fileno()})
            try:
                self._lay_out()
                yield
            finally:
                _held.reset(token)

    def _lay_out(self) -> None:
        # No git of ours is running, so this was left by one that was killed.
        (self.path / "index.lock").unlink(missing_ok=True)
        if not (self.path / "HEAD").exists():
            for name in ("info", "objects", "refs"):
                (self.path / name).mkdir(exist_ok=True)
            for name, text in _LAYOUT.items():
                self.write(name, text.encode())

    def locked_at(self) -> float:
        """By the disk's clock, which gives files their times and may not be this machine's."""
        return os.fstat(_held.get()[self.path]).st_mtime

    def trusted_device(self) -> int | None:
        """Its own disk, if that is seen to move a folder's time when a file is put in it.

        POSIX asks that, but some network and FUSE mounts do not.
        """
        with suppress(FileNotFoundError):
            folder = self.path.stat()
            if folder.st_ctime_ns >= (self.path / "state").stat().st_mtime_ns:
                return folder.st_dev
        return None

    def write(self, name: str, data: bytes) -> None:
        draft = self.path / "draft"
        draft.write_bytes(data)
        draft.replace(self.path / name)

    def state(self) -> State:
        try:
            return msgspec.msgpack.decode((self.path / "state").read_bytes(), type=State)
        except (FileNotFoundError, msgspec.DecodeError):
            return State()

    def save(self, state: State) -> None:
        data = msgspec.msgpack.encode(state)
        with suppress(FileNotFoundError):
            if data == (self.path / "state").read_bytes():
                return
        self.write("state", data)

    def remove(self) -> None:
        shutil.rmtree(self.path, ignore_errors=True)

    def diff(self, old: str, new: str) -> list[FileChange]:
        if old == new:
            return []
        how = ("diff-tree", "--stdin", "-r", "-z", "--raw", "--numstat", "--no-renames")
        # git repeats the pair if it has both trees, and any line that names none.
        pair, end = f"{old} {new}\n".encode(), f"end {secrets.token_hex(16)}\n".encode()
        with batches.running(self.path, *how, env=_NO_INDEX) as batch:
            batch.send(pair + end)
            answer = batch.until(end)
        if not answer.startswith(pair):
            raise git.GitFailed(MISSING)
        fields = answer.removeprefix(pair).split(b"\0")
        # Two fields for each file, and then one more for each with its counts.
        count = len(fields) // 3
        heads, paths = fields[: 2 * count : 2], fields[1 : 2 * count : 2]
        return list(map(_parsed, heads, paths, fields[2 * count : -1]))

    def files_of(self, tree: str) -> set[bytes]:
        return set(self.git("ls-tree", "-r", "-z", "--name-only", tree).split(b"\0")[:-1])

    def ignored(self, folder: Path, names: Collection[bytes]) -> set[bytes]:
        """Those that the folder's rules ignore now, followed or not."""
        if not names:
            return set()
        # With "./", a name that begins with a colon is not taken for a pattern.
        listing = self.git(
            *("check-ignore", "--no-index", "-z", "--stdin"),
            input=b"".join(b"./%s\0" % name for name in names),
            work_tree=folder,
            env={"GIT_FLUSH": "0"},
            ok=(0, 1),
        )
        return {name.removeprefix(b"./") for name in listing.split(b"\0")[:-1]}

    def text_of(self, changes: Sequence[FileChange], *options: str) -> bytes:
        """A patch. It needs only the files' contents, which is all that an import brings."""
        patch = self._compare(changes, "--patch", *options)
        # `git apply` cannot read git's own heading where a folder's name ends in a space.
        for name in (change.name for change in changes if b" /" in change.name):
            heading = b"\ndiff --git a/%s b/%s\n" % (name, name)
            quoted = b'\ndiff --git "a/%s" "b/%s"\n' % (name, name)
            patch = (b"\n" + patch).replace(heading, quoted)[1:]
        return patch

    def _compare(self, changes: Sequence[FileChange], *options: str) -> bytes:
        """Makes a tree of each side elsewhere, so that reading writes nothing to the store."""
        sides = {
            "a": [(change.old, change.name) for change in changes if change.old],
            "b": [(change.new, change.name) for change in changes if change.new],
        }
        entries = b"".join(
            f"{version}\t{side}/".encode() + name + b"\0"
            for side, files in sides.items()
            for version, name in files
        )
        with scratch.folder() as folder:
            env = {
                "GIT_INDEX_FILE": f"{folder}/index",
                "GIT_OBJECT_DIRECTORY": str(folder),
                # From the store, in which git is started.
                "GIT_ALTERNATE_OBJECT_DIRECTORIES": "objects",
            }
            self.git("update-index", "-z", "--index-info", input=entries, env=env)
            both = self.git("write-tree", env=env).decode().strip()
            trees = [f"{both}:{side}" if sides[side] else EMPTY_TREE for side in sides]
            return self.git("diff-tree", "-r", "--no-renames", *options, *trees, env=env)

    def has_tree(self, object_id: str) -> bool:
        if not (self.path / "HEAD").exists():
            return False
        return bool(
            self.git("rev-parse", "--quiet", "--verify", f"{object_id}^{{tree}}", ok=(0, 1))
        )

    def blob(self, blob_id: str) -> bytes:
        return self.git("cat-file", "blob", blob_id)

    def blobs(self, blob_ids: Collection[str]) -> Iterator[tuple[str, bytes]]:
        """A few in memory at a time. Those that the store lacks are passed over."""
        ids = iter(blob_ids)
        while some := list(islice(ids, _BLOBS_AT_ONCE)):
            output, at = self.git("cat-file", "--batch", input="\n".join(some).encode()), 0
            for blob_id in some:
                start = output.index(b"\n", at) + 1
                size, at = output[at:start].split()[-1], start
                if size.isdigit():
                    yield blob_id, output[start : start + int(size)]
                    at += int(size) + 1

    def add_blobs(self, contents: Sequence[bytes]) -> None:
        """Only under the lock."""
        if 0 < len(contents) <= _BLOBS_AT_ONCE:
            self._add_few_blobs(contents)
        elif contents:
            stream = b"".join(b"blob\ndata %d\n%s\n" % (len(data), data) for data in contents)
            self.git("fast-import", "--quiet", input=stream)

    def _add_few_blobs(self, contents: Sequence[bytes]) -> None:
        """git reads a copy, since the file may have changed or become a link by now."""
        how = ("hash-object", "-w", "--no-filters", "--stdin-paths")
        # It is written over and not emptied, after which ext4 would write it out at once.
        descriptor = os.open(self.path / "blob", os.O_WRONLY | os.O_CREAT, 0o600)
        with os.fdopen(descriptor, "wb") as copy, batches.running(self.path, *how) as batch:
            for data in contents:
                copy.seek(0)
                copy.write(data)
                copy.truncate()
                batch.send(b"blob\n")
                if batch.until(b"\n").decode() != disk.blob_id(data):
                    raise git.GitFailed("git stored other bytes than it was given.")

    def take_objects_of(self, other: "Store") -> None:
        """An object's file never changes, so a hard link is as good as a copy."""
        source = other.path / "objects"
        for path in source.glob("*/*"):
            target = self.path / "objects" / path.relative_to(source)
            if not (path.name.startswith("tmp_") or target.exists()):
                target.parent.mkdir(exist_ok=True)
                try:
                    target.hardlink_to(path)
                except OSError:
                    Path(shutil.copy(path, self.path / "draft")).replace(target)


def is_free(descriptor: int) -> bool:
    """Takes the file's lock if nobody has it."""
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _wait_for_lock(descriptor: int) -> None:
    """The file's time is when the lock was taken, so a frozen holder is waited for only once."""
    began = time.monotonic()
    while not is_free(descriptor):
        is_stuck = time.time() - os.fstat(descriptor).st_mtime > LOCK_SECONDS
        # One who has only just taken it has yet to set the time.
        if is_stuck and time.monotonic() - began > _STAMP_SECONDS:
            raise git.GitFailed(f"Another process has held the snapshots for {LOCK_SECONDS} s.")
        time.sleep(0.005)
    os.utime(descriptor)


def _parsed(head: bytes, name: bytes, counts: bytes) -> FileChange:
    old_mode, new_mode, old_id, new_id, _ = os.fsdecode(head[1:]).split()
    old = f"{old_mode} {old_id}" if int(old_mode) else ""
    new = f"{new_mode} {new_id}" if int(new_mode) else ""
    return change_of(name, old, new, *_counts(counts))


def _counts(line: bytes) -> tuple[int | None, int | None]:
    added, removed = (int(n) if n.isdigit() else None for n in line.split(b"\t")[:2])
    return added, removed
