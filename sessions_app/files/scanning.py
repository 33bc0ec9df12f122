"""Takes a snapshot: finds the files that may have changed, and makes a tree with them.

A few are read here and put into the last tree. Many at once go through git's index, which then
answers for them until they change again. So a small folder has no index, and a large one's is
seldom written.
"""

import os
import stat
import time
from collections.abc import Collection, Iterable
from pathlib import Path

from sessions_app.files import disk, git, surroundings, trees
from sessions_app.files.indexing import Index
from sessions_app.files.store import EMPTY_TREE, State, Store
from sessions_app.files.values import NOT_KEPT, cause_of
from sessions_app.files.walking import RULES, Walk

MAX_FILES = 100_000
MAX_NEW_BYTES = 1000**3
MAX_SECONDS = 30.0
GONE = "The folder {} does not exist."
# A folder that was refused is left alone for this many times as long as the refusal took.
_REST = 50
# From this many files or bytes on, git is quicker with them than we are.
_MANY = 100
_MANY_BYTES = 20 * 1000**2
# No index has this stamp.
_TORN = "torn"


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
                state.left_out, state.folders = names, {}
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
            if isinstance(failure, git.TooSlow):
                raise
            # A file changed as it was read, or a power cut or a backup left the store torn.
            state = store.state()
            if state.tree and not store.has_tree(state.tree):
                state.tree, state.index, state.number = state.start, _TORN, _next_number(state)
            elif "index file" in failure.stderr:
                state.index = _TORN
            return _Scan(store, folder, state).run(b"", also)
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
        self._now = store.locked_at()
        self._index = Index(store, folder, state, self._seconds_left)
        self._is_anew = self._index.stamp() != state.index
        if self._is_anew:
            # A scan was killed halfway, or the store was copied.
            self._index.delete()
            state.folders, state.recent, state.dropped = {}, {}, set()
        self._walk = Walk(store, folder, state, self._now)
        # The files that may differ from the last tree. None for one that is to leave it.
        self._suspects: dict[bytes, os.stat_result | None] = {}

    def run(self, only: bytes, also: Collection[bytes]) -> State:
        state = self._state
        if not state.tree:
            self._store.write("info/exclude", surroundings.first_rules(self._store, self._folder))
        tree, followed = state.tree or EMPTY_TREE, set[bytes]()
        if self._is_anew:
            tree, followed = EMPTY_TREE, self._store.files_of(tree)
        self._suspect([*also, *followed])
        if only and state.folders and not only.endswith(RULES):
            self._suspect([only] if self._is_followed(only) else [])
            tree = self._edited(tree)
        else:
            self._suspect_all(but=also)
            tree = self._through_the_index() if self._are_many(followed) else self._edited(tree)
        if tree != state.tree:
            state.number = _next_number(state)
        state.tree, state.start, state.index = tree, state.start or tree, self._index.stamp()
        self._store.save(state)
        return state

    def _seconds_left(self) -> float:
        if (left := self._deadline - time.monotonic()) <= 0:
            raise git.TooSlow("")
        return left

    def _is_followed(self, name: bytes) -> bool:
        return (
            name in self._state.recent
            or not self._store.ignored(self._folder, [name])
            or trees.has_file(self._store, self._state.tree, name)
        )

    def _suspect_all(self, but: Collection[bytes]) -> None:
        state, new = self._state, set[bytes]()
        with self._index.differing(self._now) as differing:
            for names in self._walk.new_files(self._seconds_left):
                new.update(names)
                if len(new) > MAX_FILES and not self._walk.has_new_rules:
                    raise _too_many()
        leaving = set[bytes]()
        if state.tree and self._walk.has_new_rules:
            followed = self._store.files_of(state.tree)
            new -= followed
            leaving = self._now_ignored(followed - set(but))
        if len(new) > MAX_FILES:
            raise _too_many()
        self._suspect({*new, *state.recent, *(differing - state.dropped), *self._tracked_anyway()})
        self._suspects |= dict.fromkeys(leaving)
        state.let_go |= leaving

    def _suspect(self, names: Iterable[bytes]) -> None:
        for name in filter(self._walk.may_follow, names):
            self._seconds_left()
            try:
                found = self._walk.look_up(name)
            except PermissionError:
                self._walk.forget(name)
                continue
            if not (found and _is_for_a_tree(name, found)):
                self._suspects[name] = None
            elif disk.stamp(found) != self._state.recent.get(name, ("", ""))[0]:
                self._suspects[name] = found
                self._state.let_go.discard(name)
                self._note_permissions(name, found)

    def _tracked_anyway(self) -> list[bytes]:
        repository = surroundings.Repository.around(self._folder)
        if repository is None or (now := repository.index_stamp()) == self._state.their_index:
            return []
        self._state.their_index = now
        names = repository.tracked(self._store, only_ignored=True)
        return [name for name in names if disk.look_up(self._folder, name)]

    def _now_ignored(self, followed: set[bytes]) -> set[bytes]:
        """As git would not commit them: new files that a later rule ignores, such as a cache."""
        new = followed - self._store.files_of(self._state.start)
        there = [name for name in new if disk.look_up(self._folder, name)]
        names = self._store.ignored(self._folder, there)
        if names and (repository := surroundings.Repository.around(self._folder)):
            names -= set(repository.tracked(self._store, only_ignored=True))
        return names

    def _are_many(self, not_new: Collection[bytes]) -> bool:
        sizes = {
            name: found.st_size
            for name, found in self._suspects.items()
            if found and found.st_size <= disk.MAX_KEPT_BYTES
        }
        if sum(size for name, size in sizes.items() if name not in not_new) > MAX_NEW_BYTES:
            raise _TooMuch(f"it has more than {MAX_NEW_BYTES // 1000**2:,} MB of new files")
        count = len({*self._recent_and_kept(), *self._state.dropped, *self._suspects})
        return count >= _MANY or sum(sizes.values()) >= _MANY_BYTES

    def _recent_and_kept(self) -> dict[bytes, str]:
        versions = ((name, version) for name, (_, version) in self._state.recent.items())
        return {name: version for name, version in versions if not version.startswith(NOT_KEPT)}

    def _note_permissions(self, name: bytes, found: os.stat_result) -> None:
        if found.st_mode & stat.S_IROTH or stat.S_ISLNK(found.st_mode):
            self._state.private.pop(name, None)
        else:
            self._state.private[name] = stat.S_IMODE(found.st_mode)

    def _edited(self, tree: str) -> str:
        versions, contents = {}, []
        for name, found in self._suspects.items():
            _, last = self._state.recent.get(name, ("", None))
            version, content = self._read(name, found)
            if version != last:
                versions[name] = version
                contents += [] if content is None else [content]
        self._store.add_blobs(contents)
        return trees.edited(self._store, tree, versions)

    def _read(self, name: bytes, found: os.stat_result | None) -> tuple[str, bytes | None]:
        self._seconds_left()
        version, content = disk.read(self._folder, name) if found else ("", None)
        self._remember(name, found, version)
        return version, content

    def _remember(self, name: bytes, found: os.stat_result | None, version: str) -> None:
        state = self._state
        if found and version:
            state.recent[name] = disk.settled_stamp(found, self._now), version
            state.dropped.discard(name)
        else:
            state.recent.pop(name, None)
            self._walk.forget(name)
            if state.index:
                state.dropped.add(name)

    def _through_the_index(self) -> str:
        state, top = self._state, bytes(self._folder)
        kept = self._recent_and_kept()
        state.recent |= {name: ("", version) for name, version in kept.items()}
        self._suspect(kept.keys() - self._suspects.keys())
        # git would pass over a file that differs only in what it does not compare.
        stale = {*state.recent, *state.dropped}
        files = {}
        for name, found in self._suspects.items():
            if found and _can_be_kept(b"%s/%s" % (top, name), found):
                files[name] = found
                state.recent.pop(name, None)
            elif not self._read(name, found)[0]:
                stale.add(name)
        others = {name: version for name, (_, version) in state.recent.items()}
        tree, versions = self._index.take_in(dict.fromkeys(stale, "") | others, files, self._now)
        for name, found in files.items():
            if name not in versions or _is_backdated(found, self._now):
                self._remember(name, found, versions.get(name, ""))
        state.dropped = set()
        return tree


def _next_number(state: State) -> int:
    """By the clock, so that a store that is made anew does not count from the start."""
    return max(state.number + 1, time.time_ns() // 1000)


def _too_many() -> _TooMuch:
    return _TooMuch(f"it has more than {MAX_FILES:,} files that are not ignored")


def _is_for_a_tree(name: bytes, found: os.stat_result) -> bool:
    if stat.S_ISLNK(found.st_mode):
        # git refuses such a link.
        return b".gitmodules" not in name.lower().split(b"/")
    return stat.S_ISREG(found.st_mode)


def _can_be_kept(path: bytes, found: os.stat_result) -> bool:
    is_small = found.st_size <= disk.MAX_KEPT_BYTES
    return stat.S_ISLNK(found.st_mode) or (is_small and os.access(path, os.R_OK))


def _is_backdated(found: os.stat_result, now: float) -> bool:
    """git compares whole seconds, and looks closer only at a file whose own time is new.

    So it would miss a second `cp -p` or `tar` of the same size and date.
    """
    return int(found.st_mtime) < int(found.st_ctime) and not disk.settled_stamp(found, now)
