"""Takes a snapshot: brings the store's index in line with a folder, and writes it as a tree.

Where nothing has changed, that is one `git status`.
"""

import os
import stat
import time
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Unpack

from sessions_app.files import disk, git, surroundings
from sessions_app.files.store import EMPTY_TREE, State, Store
from sessions_app.files.values import NOT_KEPT, PLAIN, cause_of

MAX_FILES = 100_000
MAX_NEW_BYTES = 1000**3
MAX_SECONDS = 30.0
MAX_NESTING = 20
GONE = "The folder {} does not exist."
# A folder that was refused is left alone for this many times as long as the refusal took.
_REST = 50
# From this many new files on, they go into one pack instead of a file each.
_PACK_FROM = 100
# The coarsest times that a disk keeps.
_TICK_SECONDS = 2
_NOBODY = {"user.name": "Turnwatch", "user.email": "turnwatch@localhost"}
_REMOVED = b"0 " + b"0" * 40
# git looks inside a nested repository only once the index has an entry there.
_DECOY, _DECOY_VERSION = b"/.turnwatch-decoy", f"{PLAIN} {disk.blob_id(b'')}".encode()


class CannotFollow(Exception):
    """Its message says why there is no snapshot."""


class _TooMuch(Exception):
    pass


def snapshot(
    store: Store,
    folder: Path,
    only: bytes = b"",
    left_out: Iterable[str] = (),
    even_if_ignored: Collection[bytes] = (),
) -> State:
    """With `only`, every other file is taken to be as it last was. `left_out` is remembered."""
    try:
        if not folder.is_dir():
            raise CannotFollow(GONE.format(folder))
        with store.locked():
            state = store.state()
            if (names := [os.fsencode(name) for name in left_out]) and names != state.left_out:
                state.left_out = names
                store.save(state)
            return _snapshot(store, folder, state, only, even_if_ignored)
    except (git.GitFailed, OSError) as error:
        raise CannotFollow(cause_of(error)) from error


def _snapshot(
    store: Store, folder: Path, state: State, only: bytes, also: Collection[bytes]
) -> State:
    began = time.monotonic()
    if time.time() < state.refused_until:
        raise CannotFollow(state.refusal)
    try:
        try:
            return _Scan(store, folder, state).run(only, also)
        except git.GitFailed as failure:
            if failure.status is None:
                raise
            # A file changed as it was read, or a power cut tore the index.
            if "index file" in failure.stderr:
                (store.path / "index").unlink(missing_ok=True)
                state.not_kept, state.their_index, state.unfinished = {}, "", True
                store.save(state)
            return _Scan(store, folder, store.state()).run(b"", also)
    except (_TooMuch, git.TooSlow) as error:
        state = store.state()
        too_slow = f"reading it takes more than {MAX_SECONDS:g} s"
        cause = str(error) if isinstance(error, _TooMuch) else too_slow
        state.refusal = f"The folder is too large to follow: {cause}."
        state.refused_until = time.time() + _REST * (time.monotonic() - began)
        store.save(state)
        for unfinished_pack in store.path.glob("objects/pack/tmp_*"):
            unfinished_pack.unlink()
        raise CannotFollow(state.refusal) from None


class _Scan:
    def __init__(self, store: Store, folder: Path, state: State) -> None:
        self._store, self._folder, self._state = store, folder, state
        self._deadline = time.monotonic() + MAX_SECONDS
        self._bytes = 0
        self._rules_changed = False
        self._entered: set[bytes] = set()
        self._left_out = tuple(name.removesuffix(b"/") + b"/" for name in state.left_out)

    def run(self, only: bytes, also: Collection[bytes]) -> State:
        state = self._state
        if not state.tree:
            self._store.write("info/exclude", surroundings.first_rules(self._store, self._folder))
        if state.unfinished or not state.tree or only.endswith(b".gitignore"):
            only = b""
        remembered = state.their_index, dict(state.backdated)
        self._forget_rewritten()
        self._stage({*also, *self._changed_not_kept(), *([] if only else self._tracked_anyway())})
        for _ in range(MAX_NESTING):
            if not self._stage(*self._status(only)):
                break
        else:
            raise _TooMuch(f"its repositories nest more than {MAX_NESTING} deep")
        if self._rules_changed and state.tree:
            self._let_go_of_ignored(but=also)
        if state.unfinished or not state.tree or remembered != (state.their_index, state.backdated):
            tree = self._git("write-tree").decode().strip()
            if not state.tree and tree != EMPTY_TREE:
                # Against a commit, `git status` need not list every file as staged.
                commit = self._git("commit-tree", "-m", "Start", tree, config=_NOBODY)
                self._store.write("HEAD", commit)
            if tree != state.tree:
                # By the clock, so that a store that is made anew does not count from the start.
                state.number = max(state.number + 1, time.time_ns() // 1000)
            state.tree, state.start, state.unfinished = tree, state.start or tree, False
            self._store.save(state)
        return state

    def _git(self, *arguments: str | bytes, **options: Unpack[git.Options]) -> bytes:
        options |= {"work_tree": self._folder, "seconds": self._seconds_left()}
        return self._store.git("--literal-pathspecs", *arguments, **options)

    def _seconds_left(self) -> float:
        if (left := self._deadline - time.monotonic()) <= 0:
            raise git.TooSlow("")
        return left

    def _status(self, only: bytes) -> tuple[list[bytes], list[bytes]]:
        """The files that differ from the index, and those that are gone."""
        is_empty = self._state.tree == EMPTY_TREE and not self._state.unfinished
        if is_empty and not any(self._folder.iterdir()):
            return [], []
        how = ("--porcelain", "-z", "--untracked-files=all", "--ignore-submodules=all")
        lines = self._git("status", *how, "--no-renames", "--", *filter(None, [only])).split(b"\0")
        if len(lines) > MAX_FILES + 1:
            raise _TooMuch(f"it has more than {MAX_FILES:,} files that are not ignored")
        differing = [line for line in lines[:-1] if line[1:2] != b" "]
        gone = [line[3:] for line in differing if line[1:2] == b"D"]
        return [line[3:] for line in differing if line[1:2] != b"D"], gone

    def _forget_rewritten(self) -> None:
        """git compares whole seconds, and looks closer only at a file whose own time is new.

        So it would miss a second `cp -p` or `tar` of the same size and date.
        """
        rewritten, settled = [], time.time() - _TICK_SECONDS
        for name, stamp in list(self._state.backdated.items()):
            now = disk.look_up(self._folder, name)
            if now and disk.stamp(now) != stamp:
                rewritten.append(name)
            if not now or disk.stamp(now) != stamp or now.st_ctime < settled:
                del self._state.backdated[name]
        self._update(dict.fromkeys(rewritten, _REMOVED))
        self._stage(rewritten)

    def _changed_not_kept(self) -> list[bytes]:
        """git passes over these, since it takes them for submodules."""
        found = {name: disk.look_up(self._folder, name) for name in self._state.not_kept}
        return [
            name
            for name, now in found.items()
            if now is None or disk.stamp(now) != self._state.not_kept[name]
        ]

    def _tracked_anyway(self) -> list[bytes]:
        repository = surroundings.Repository.around(self._folder)
        if repository is None or (now := repository.index_stamp()) == self._state.their_index:
            return []
        self._state.their_index = now
        names = repository.tracked(self._store, only_ignored=True)
        found = ((name, disk.look_up(self._folder, name)) for name in names)
        return [name for name, there in found if there and not stat.S_ISDIR(there.st_mode)]

    def _stage(self, names: Collection[bytes], gone: Collection[bytes] = ()) -> bool:
        """Returns whether it met a nested repository, whose files are yet to be listed."""
        entries = dict.fromkeys(gone, _REMOVED)
        kept, nested = [], [name for name in gone if self._is_repository(name)]
        for name in (name.removesuffix(b"/") for name in names):
            if not self._is_followed(name):
                continue
            self._rules_changed |= name.endswith(b".gitignore")
            self._state.let_go.discard(name)
            self._state.backdated.pop(name, None)
            if self._state.not_kept.pop(name, None):
                entries[name] = _REMOVED
                if not disk.look_up(self._folder, name):
                    continue
            if (version := self._unless_kept(name)) is None:
                kept.append(name)
            elif version == _REMOVED and self._is_repository(name):
                nested.append(name)
            if version:
                entries[name] = version
        if self._bytes > MAX_NEW_BYTES:
            raise _TooMuch(f"it has more than {MAX_NEW_BYTES // 1000**2:,} MB of new files")
        # An empty one is met again as soon as its decoy is gone.
        nested = [name for name in nested if name not in self._entered]
        self._entered.update(nested)
        self._update(entries | {name + _DECOY: _DECOY_VERSION for name in nested}, kept)
        return bool(nested)

    def _unless_kept(self, name: bytes) -> bytes | None:
        """What the index gets in place of this file, or None if git is to read it."""
        self._seconds_left()
        path = b"%s/%s" % (bytes(self._folder), name)
        try:
            found = os.lstat(path)
        except (FileNotFoundError, NotADirectoryError):
            return _REMOVED
        if stat.S_ISLNK(found.st_mode):
            return None
        if not stat.S_ISREG(found.st_mode):
            return _REMOVED
        if found.st_size > disk.MAX_KEPT_BYTES or not os.access(path, os.R_OK):
            version, _ = disk.read(self._folder, name)
            if version.startswith(NOT_KEPT):
                self._state.not_kept[name] = disk.stamp(found)
                return version.encode()
        self._bytes += found.st_size
        if int(found.st_mtime) < int(found.st_ctime) > time.time() - _TICK_SECONDS:
            self._state.backdated[name] = disk.stamp(found)
        if found.st_mode & stat.S_IROTH:
            self._state.private.pop(name, None)
        else:
            self._state.private[name] = stat.S_IMODE(found.st_mode)
        return None

    def _is_followed(self, name: bytes) -> bool:
        return disk.is_followable(name) and not (name + b"/").startswith(self._left_out)

    def _is_repository(self, name: bytes) -> bool:
        with suppress(OSError):
            return disk.look_up(self._folder, name + b"/.git") is not None
        return False

    def _update(self, entries: dict[bytes, bytes], kept: Collection[bytes] = ()) -> None:
        if (entries or kept) and not self._state.unfinished:
            as_stored = self._store.state()
            as_stored.unfinished = self._state.unfinished = True
            self._store.save(as_stored)
        if entries:
            lines = b"".join(b"%s\t%s\0" % (entries[name], name) for name in entries)
            self._git("update-index", "-z", "--index-info", input=lines)
        lent: set[bytes] = set()
        if self._state.is_seeded and not self._state.tree:
            lent = set(kept)
        elif len(kept) >= _PACK_FROM and not self._state.tree:
            repository = surroundings.Repository.around(self._folder)
            if repository and repository.index_stamp():
                lent = repository.lend(self._store, kept, self._seconds_left() / 3)
        self._read_in(lent)
        rest = [name for name in kept if name not in lent]
        self._read_in(rest, as_a_pack=len(rest) >= _PACK_FROM)

    def _read_in(self, names: Collection[bytes], as_a_pack: bool = False) -> None:
        if names:
            config = {"core.bigFileThreshold": "1"} if as_a_pack else {}
            how = ("--add", "--remove", "--replace", "-z", "--stdin")
            self._git("update-index", *how, input=b"\0".join(sorted(names)) + b"\0", config=config)

    def _let_go_of_ignored(self, but: Collection[bytes]) -> None:
        """As git would not commit them: new files that a later rule ignores, such as a cache."""
        ignored = self._git("ls-files", "-z", "--cached", "--ignored", "--exclude-standard")
        if not ignored:
            return
        how = ("--cached", "--name-only", "-z", "--no-renames", "--diff-filter=A")
        new = self._git("diff-index", *how, self._state.start)
        names = set(ignored[:-1].split(b"\0")) & set(new.split(b"\0")) - set(but)
        if repository := surroundings.Repository.around(self._folder):
            names -= set(repository.tracked(self._store, only_ignored=True))
        self._state.let_go |= names
        for name in names:
            self._state.not_kept.pop(name, None)
            self._state.backdated.pop(name, None)
        self._update(dict.fromkeys(names, _REMOVED))
