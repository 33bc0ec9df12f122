"""Finds a folder's new files. A folder is not listed again while its stamp vouches for it."""

import errno
import os
import stat
from collections.abc import Callable, Iterator
from pathlib import Path

from sessions_app.files import disk
from sessions_app.files.store import Folder, State, Store

RULES = b".gitignore"
_UNREADABLE = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.EACCES, errno.ENAMETOOLONG)


class Walk:
    def __init__(self, store: Store, folder: Path, state: State, now: float) -> None:
        self._store, self._folder, self._state, self._now = store, folder, state, now
        self._top = bytes(folder) + b"/"
        self._left_out = tuple(name.removesuffix(b"/") + b"/" for name in state.left_out)
        self._device = store.trusted_device()
        # The folders that this walk has reached through no link.
        self._seen: dict[bytes, Folder] = {}
        # If so, files that are followed already may be among the new ones.
        self.has_new_rules = bool(state.tree and not state.folders)

    def may_follow(self, name: bytes) -> bool:
        return disk.is_followable(name) and not (name + b"/").startswith(self._left_out)

    def look_up(self, name: bytes) -> os.stat_result | None:
        if name[: name.rfind(b"/") + 1] not in self._seen:
            return disk.look_up(self._folder, name)
        try:
            return os.lstat(self._top + name)
        except (FileNotFoundError, NotADirectoryError):
            return None

    def forget(self, name: bytes) -> None:
        """The file counts as new if it is met again."""
        above, slash, leaf = name.rpartition(b"/")
        if folder := self._state.folders.get(above + slash):
            names = (b"\0%s\0" % folder.names).replace(b"\0%s\0" % leaf, b"\0")[1:-1]
            if names != folder.names:
                folder.stamp, folder.names = "", names

    def new_files(self, check_time: Callable[[], object]) -> Iterator[list[bytes]]:
        """A level at a time, so that no ignored folder is entered."""
        # Each path comes with whether what is remembered of it still holds.
        level = [(b"", True)]
        while level:
            below, met = [], []
            for path, holds in level:
                check_time()
                folder, new, holds = self._look_at(path, holds)
                self._seen[path] = folder
                below += [(inner, holds) for inner in folder.folders]
                met += new
            asked = [name.removesuffix(b"/") for name in met if name not in self._state.recent]
            asked = list(filter(self.may_follow, asked))
            followed = set(asked) - self._ignored(asked)
            for name in met:
                if name.endswith(b"/") and name[:-1] in followed:
                    self._seen[name[: name.rfind(b"/", 0, -1) + 1]].folders.append(name)
                    below.append((name, False))
            yield [name for name in met if name in followed]
            level = below
        self._state.folders = self._seen

    def _ignored(self, names: list[bytes]) -> set[bytes]:
        """Without a rule there is nothing to ask git."""
        if names and not any(folder.rules for folder in self._seen.values()):
            first_rules = (self._store.path / "info/exclude").read_bytes().splitlines()
            if all(rule.startswith(b"#") for rule in first_rules):
                return set()
        return self._store.ignored(self._folder, names)

    def _look_at(self, path: bytes, holds: bool) -> tuple[Folder, list[bytes], bool]:
        """The folder as it is, the new paths in it, and whether its rules are as they were."""
        last = self._state.folders.get(path) if holds else None
        try:
            # With its slash, a link would be followed. Only the top may be one.
            found = os.lstat(self._top + path[:-1])
            if last and found.st_dev == self._device and last.stamp == disk.stamp(found):
                if last.rules is None:
                    return last, [], True
                names = last.names.split(b"\0")
            else:
                names = self._names_in(path) if stat.S_ISDIR(found.st_mode) else []
            rules = self._rules_of(path, last) if RULES in names else None
        except OSError as error:
            if error.errno not in _UNREADABLE or not path:
                raise
            return Folder(), [], False
        stamp, listing = disk.settled_stamp(found, self._now), b"\0".join(names)
        if last and (last.names, last.rules) == (listing, rules):
            return Folder(stamp, listing, last.folders, rules), [], True
        if last and (last.rules and last.rules[1]) != (rules and rules[1]):
            last, self.has_new_rules = None, True
        known = set(last.names.split(b"\0")) if last else set()
        present = set(names)
        folders = [each for each in last.folders if each[len(path) :] in present] if last else []
        folder = Folder(stamp, listing, folders, rules)
        return folder, [path + name for name in names if name not in known], last is not None

    def _names_in(self, path: bytes) -> list[bytes]:
        with os.scandir(self._top + path) as entries:
            return sorted(
                entry.name + b"/" if entry.is_dir(follow_symlinks=False) else entry.name
                for entry in entries
                if entry.is_symlink() or entry.is_file() or entry.is_dir()
            )

    def _rules_of(self, path: bytes, last: Folder | None) -> tuple[str, str]:
        try:
            found = os.lstat(self._top + path + RULES)
        except FileNotFoundError:
            return "", ""
        if last and last.rules and last.rules[0] == disk.stamp(found):
            return last.rules
        return disk.settled_stamp(found, self._now), disk.read(self._folder, path + RULES)[0]
