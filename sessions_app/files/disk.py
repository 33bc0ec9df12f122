"""Reads and writes one file of a workspace, and follows no link on the way to it.

This runs outside the sandbox, where a link that a model made could lead anywhere.
"""

import errno
import hashlib
import os
import stat
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from sessions_app.files.values import EXECUTABLE, LINK, NOT_KEPT, PLAIN

MAX_KEPT_BYTES = 10 * 1000**2
# A larger file is known by its size and time alone.
MAX_HASHED_BYTES = 200 * 1000**2
# The coarsest times that a disk keeps.
TICK_SECONDS = 2
_DRAFT = b".turnwatch-restoring"
_ABSENT = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP)


def is_followable(name: bytes) -> bool:
    return all(step.lower() not in (b"", b".", b"..", b".git") for step in name.split(b"/"))


def stamp(found: os.stat_result) -> str:
    return f"{found.st_ino} {found.st_mode} {found.st_size} {found.st_mtime_ns} {found.st_ctime_ns}"


def settled_stamp(found: os.stat_result, now: float) -> str:
    """Empty if it changed so lately that it could change again and keep its times."""
    return stamp(found) if found.st_ctime < now - TICK_SECONDS else ""


def look_up(folder: Path, name: bytes) -> os.stat_result | None:
    with _unless_absent(), _parent_of(folder, name) as (parent, leaf):
        return os.stat(leaf, dir_fd=parent, follow_symlinks=False)
    return None


def read(folder: Path, name: bytes) -> tuple[str, bytes | None]:
    """The file's version, which is empty if there is none, and its content if that is kept."""
    with _unless_absent(), _parent_of(folder, name) as (parent, leaf):
        found = os.stat(leaf, dir_fd=parent, follow_symlinks=False)
        if stat.S_ISLNK(found.st_mode):
            target = os.readlink(leaf, dir_fd=parent)
            return f"{LINK} {blob_id(target)}", target
        if stat.S_ISREG(found.st_mode):
            return _read_file(parent, leaf, found)
    return "", None


def _read_file(parent: int, leaf: bytes, found: os.stat_result) -> tuple[str, bytes | None]:
    if found.st_size <= MAX_HASHED_BYTES:
        flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
        with (
            suppress(PermissionError),
            os.fdopen(os.open(leaf, flags, dir_fd=parent), "rb") as file,
        ):
            if found.st_size > MAX_KEPT_BYTES:
                digest = hashlib.file_digest(file, lambda: _hash_for(found.st_size))
                return f"{NOT_KEPT} {digest.hexdigest()}", None
            # To ask for the most at once would reserve that much memory for every file.
            data = file.read(found.st_size + 1)
            if len(data) > found.st_size:
                data += file.read(max(0, MAX_KEPT_BYTES - len(data)))
            return f"{EXECUTABLE if found.st_mode & stat.S_IXUSR else PLAIN} {blob_id(data)}", data
    return f"{NOT_KEPT} {blob_id(b'%d %d' % (found.st_size, found.st_mtime_ns))}", None


def blob_id(data: bytes) -> str:
    digest = _hash_for(len(data))
    digest.update(data)
    return digest.hexdigest()


def _hash_for(size: int) -> "hashlib._Hash":
    return hashlib.sha1(b"blob %d\0" % size, usedforsecurity=False)


def delete(folder: Path, name: bytes) -> None:
    """With the folders that this leaves empty, as git does."""
    with _unless_absent(), _parent_of(folder, name) as (parent, leaf):
        os.unlink(leaf, dir_fd=parent)
    with suppress(OSError):
        while name := name.rpartition(b"/")[0]:
            with _parent_of(folder, name) as (parent, leaf):
                os.rmdir(leaf, dir_fd=parent)


def write(folder: Path, name: bytes, mode: str, data: bytes, private: int | None = None) -> None:
    """All at once. A file that is there keeps its permissions, but for the right to run it."""
    found = look_up(folder, name)
    rights = stat.S_IMODE(found.st_mode) if found and stat.S_ISREG(found.st_mode) else private
    with _parent_of(folder, name, create=True) as (parent, leaf):
        try:
            with suppress(FileNotFoundError):
                os.unlink(_DRAFT, dir_fd=parent)
            if mode == LINK:
                os.symlink(data, _DRAFT, dir_fd=parent)
            else:
                _write_draft(parent, data, mode == EXECUTABLE, rights)
            if found and stat.S_ISDIR(found.st_mode):
                _remove_empty_folders(parent, leaf)
            os.rename(_DRAFT, leaf, src_dir_fd=parent, dst_dir_fd=parent)
        except OSError as error:
            with suppress(OSError):
                os.unlink(_DRAFT, dir_fd=parent)
            raise OSError(error.errno, error.strerror, name) from None


def _remove_empty_folders(parent: int, leaf: bytes) -> None:
    for _, folders, _, inside in os.fwalk(leaf, topdown=False, dir_fd=parent):
        for name in folders:
            os.rmdir(name, dir_fd=inside)
    os.rmdir(leaf, dir_fd=parent)


def _write_draft(parent: int, data: bytes, executable: bool, rights: int | None) -> None:
    flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
    descriptor = os.open(_DRAFT, flags, 0o777 if executable else 0o666, dir_fd=parent)
    with os.fdopen(descriptor, "wb") as file:
        if rights is not None:
            if executable != bool(rights & stat.S_IXUSR):
                rights = rights | (rights & 0o444) >> 2 if executable else rights & ~0o111
            os.fchmod(descriptor, rights)
        file.write(data)


@contextmanager
def _parent_of(folder: Path, name: bytes, create: bool = False) -> Iterator[tuple[int, bytes]]:
    *steps, leaf = name.split(b"/")
    if {b"", b".", b".."} & {*steps, leaf}:
        raise OSError(errno.EINVAL, "Not a path inside the workspace", name)
    with ExitStack() as opened:
        parent = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
        opened.callback(os.close, parent)
        for step in steps:
            if create:
                with suppress(FileExistsError):
                    os.mkdir(step, dir_fd=parent)
            parent = os.open(step, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=parent)
            opened.callback(os.close, parent)
        yield parent, leaf


@contextmanager
def _unless_absent() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in _ABSENT:
            raise
