"""Has git make a tree from another, rewriting only the folders on the way to what differs."""

import re
from collections import defaultdict
from collections.abc import Mapping

from sessions_app.files import batches, git
from sessions_app.files.store import EMPTY_TREE, MISSING, Store
from sessions_app.files.values import NOT_KEPT, FileChange, change_of

_FOLDER = "40000"
_ENTRY = re.compile(rb"(\d+) ([^\0]+)\0(.{20})", re.DOTALL)
_TYPES = {_FOLDER: "tree", NOT_KEPT: "commit"}
# By name: a mode and an id.
_Entries = dict[bytes, tuple[str, str]]


def edited(store: Store, tree: str, versions: Mapping[bytes, str]) -> str:
    """An empty version takes the file out, if it is there. The contents must be in the store."""
    if not versions:
        return tree
    with batches.kept(store.path):
        # Without recursion, since folders may nest deeper than Python's calls.
        folders = {b"": _entries_of(store, tree)}
        files: dict[bytes, dict[bytes, str]] = defaultdict(dict)
        for name, version in versions.items():
            path, _, leaf = name.rpartition(b"/")
            files[path][leaf] = version
            _open(store, folders, path)
        inner: dict[bytes, dict[bytes, str]] = defaultdict(dict)
        for path in sorted(folders, key=len, reverse=True):
            entries = _changed(folders[path], files[path], inner[path])
            tree = _written(store, entries)
            above, _, leaf = path.rpartition(b"/")
            inner[above][leaf] = tree
    return tree


def compared(store: Store, versions: Mapping[bytes, tuple[str, str]]) -> list[FileChange]:
    """For an old and a new version of each file, where no two snapshots differ in just these."""
    names = [name for name, (old, new) in versions.items() if old != new]
    # Under numbers, since one side may have a file where the other has a folder.
    old, new = (
        edited(store, EMPTY_TREE, {b"%d" % n: versions[name][side] for n, name in enumerate(names)})
        for side in (0, 1)
    )
    return [
        change_of(names[int(each.path)], each.old, each.new, each.added, each.removed)
        for each in store.diff(old, new)
    ]


def has_file(store: Store, tree: str, name: bytes) -> bool:
    folders = {b"": _entries_of(store, tree)}
    path, _, leaf = name.rpartition(b"/")
    _open(store, folders, path)
    return folders[path].get(leaf, (_FOLDER, ""))[0] != _FOLDER


def _open(store: Store, folders: dict[bytes, _Entries], path: bytes) -> None:
    above = b""
    for step in filter(None, path.split(b"/")):
        here = b"%s/%s" % (above, step) if above else step
        if here not in folders:
            mode, tree = folders[above].get(step, ("", ""))
            folders[here] = _entries_of(store, tree) if mode == _FOLDER else {}
        above = here


def _changed(entries: _Entries, files: dict[bytes, str], folders: dict[bytes, str]) -> _Entries:
    old_files = {name for name, (mode, _) in entries.items() if mode != _FOLDER}
    going = (old_files & files.keys()) | (folders.keys() - old_files)
    changed = {name: entry for name, entry in entries.items() if name not in going}
    coming = [(name, version[:6], version[7:]) for name, version in files.items() if version]
    coming += [(name, _FOLDER, tree) for name, tree in folders.items() if tree != EMPTY_TREE]
    for name, mode, object_id in coming:
        if name in changed:
            raise git.GitFailed("A file and a folder changed places as they were read.")
        changed[name] = mode, object_id
    return changed


def _entries_of(store: Store, tree: str) -> _Entries:
    if tree == EMPTY_TREE:
        return {}
    with batches.running(store.path, "cat-file", "--batch") as batch:
        batch.send(f"{tree}\n".encode())
        size = batch.until(b"\n").split()[-1]
        if not size.isdigit():
            raise git.GitFailed(MISSING)
        data = batch.exactly(int(size) + 1)
    return {name: (mode.decode(), raw_id.hex()) for mode, name, raw_id in _ENTRY.findall(data)}


def _written(store: Store, entries: _Entries) -> str:
    if not entries:
        return EMPTY_TREE
    lines = (
        f"{mode} {_TYPES.get(mode, 'blob')} {object_id}\t".encode() + name + b"\0"
        for name, (mode, object_id) in entries.items()
    )
    # It would not look for an object in a pack that is newer than itself.
    with batches.running(store.path, "mktree", "-z", "--batch", "--missing") as batch:
        batch.send(b"".join(lines) + b"\0")
        return batch.until(b"\n").decode()
