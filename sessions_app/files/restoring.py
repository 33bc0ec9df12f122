"""Puts files back as a snapshot had them."""

import os
import stat
from collections import defaultdict
from collections.abc import Collection, Mapping
from pathlib import Path

from sessions_app.files import disk, git
from sessions_app.files.store import Store


def restore(store: Store, folder: Path, versions: Mapping[bytes, str]) -> None:
    """An empty version deletes the file. It is safe to repeat."""
    private = store.state().private
    holders: dict[str, list[bytes]] = defaultdict(list)
    for name, version in versions.items():
        if version:
            holders[version[7:]].append(name)
    # What stands in the way of another file goes first, and the rest only once all is written.
    deleted = {name for name, version in versions.items() if not version}
    written = versions.keys() - deleted
    folders = {above for name in written for above in _folders_of(name)}
    first = {
        name for name in deleted if name in folders or not written.isdisjoint(_folders_of(name))
    }
    for name in first:
        disk.delete(folder, name)
    for blob_id, data in store.blobs(list(holders)):
        for name in holders.pop(blob_id):
            disk.write(folder, name, versions[name][:6], data, private.get(name))
    if holders:
        raise git.GitFailed("The snapshots no longer have the files' earlier contents.")
    for name in deleted - first:
        disk.delete(folder, name)


def obstructed(folder: Path, versions: Mapping[bytes, str]) -> list[bytes]:
    """The files that cannot be written, since something that is not to go is in their way."""
    deleted = {name for name, version in versions.items() if not version}
    return [
        name
        for name, version in versions.items()
        if version and not set(_in_the_way_of(folder, name)) <= deleted
    ]


def _in_the_way_of(folder: Path, name: bytes) -> Collection[bytes]:
    for above in _folders_of(name):
        if (found := disk.look_up(folder, above)) and not stat.S_ISDIR(found.st_mode):
            return [above]
    found = disk.look_up(folder, name)
    if found is None or not stat.S_ISDIR(found.st_mode):
        return []
    inside = (folder / os.fsdecode(name)).rglob("*")
    files = (path for path in inside if path.is_symlink() or not path.is_dir())
    return [bytes(path.relative_to(folder)) for path in files]


def _folders_of(name: bytes) -> list[bytes]:
    steps = name.split(b"/")
    return [b"/".join(steps[:depth]) for depth in range(1, len(steps))]
