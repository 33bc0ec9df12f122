"""Opens and saves a workspace's files without hanging on them or changing more than was asked."""

import codecs
import errno
import hashlib
import io
import os
import secrets
import stat
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO

from msgspec import Struct

from sessions_app import decoding
from sessions_app.tools.context import ToolError

# The largest file that is changed as text. Of a larger one, this much decides the encoding.
EDIT_LIMIT = 8 << 20
# With O_PATH, a folder that may be passed through but not listed can be opened too.
_ON_THE_WAY = getattr(os, "O_PATH", os.O_RDONLY) | os.O_DIRECTORY | os.O_NOFOLLOW
# A codec that takes a mark off would put this machine's own back on. These leave it to us.
_CODEC_AFTER = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
}


class Encoding(Struct, frozen=True):
    """Gives back every byte that it decoded, valid or not."""

    name: str
    mark: bytes = b""

    @property
    def errors(self) -> str:
        return "surrogatepass" if self.name.startswith(("utf-16", "utf-32")) else "surrogateescape"

    def decode(self, data: bytes) -> str:
        return data[len(self.mark) :].decode(self.name, self.errors)

    def encode(self, text: str) -> bytes:
        return self.mark + text.encode(self.name, self.errors)


def encoding_of(data: bytes) -> Encoding | None:
    """None for a binary file. `data` may be just the file's start."""
    try:
        name = decoding.encoding_of(data)
    except decoding.NotText:
        return None
    mark = data[: len("".encode(name))]
    return Encoding(_CODEC_AFTER.get(mark, name), mark)


class Contents(Struct, frozen=True):
    """A file at one moment. Of one that is over the limit, `data` is only the start."""

    data: bytes
    size: int
    modified_ns: int = 0

    @property
    def digest(self) -> str:
        """Differs once the file has changed."""
        rest = b"%d %d" % (self.size, self.modified_ns) if self.size > len(self.data) else b""
        return hashlib.sha256(self.data + rest).hexdigest()


def load(path: Path) -> Contents:
    with open_regular(path) as file:
        return _contents(file)


def _contents(file: BinaryIO) -> Contents:
    data = file.read(EDIT_LIMIT + 1)
    if len(data) <= EDIT_LIMIT:
        return Contents(data, len(data))
    facts = os.fstat(file.fileno())
    return Contents(data, facts.st_size, facts.st_mtime_ns)


def require_text(found: Contents, name: str) -> Encoding:
    if encoding := encoding_of(found.data):
        return encoding
    raise ToolError("binary file", f"{name} is a binary file.")


@contextmanager
def open_text(path: Path) -> Iterator[tuple[io.TextIOBase, Contents]]:
    """For a file of any size. A byte that fits no character reads as U+FFFD."""
    with open_regular(path) as file:
        found = _contents(file)
        encoding = require_text(found, path.name)
        file.seek(len(encoding.mark))
        with io.TextIOWrapper(file, encoding.name, "replace", newline="\n") as text:
            yield text, found


def open_folder(path: Path, create: bool = False) -> int:
    """A descriptor, for the caller to close. `path` must have no link in it.

    A command that runs meanwhile could put one in place of a folder that was found to be within
    bounds. So each folder is opened from the one before, and no link is followed.
    """
    folder = os.open(path.anchor or ".", _ON_THE_WAY)
    try:
        for name in path.relative_to(path.anchor).parts:
            if create:
                with suppress(FileExistsError):
                    os.mkdir(name, dir_fd=folder)
            outer, folder = folder, os.open(name, _ON_THE_WAY, dir_fd=folder)
            os.close(outer)
    except OSError:
        os.close(folder)
        raise
    return folder


@contextmanager
def inside(path: Path, create: bool = False, flags: int = os.O_RDONLY) -> Iterator[int]:
    with ExitStack() as stack:
        stack.callback(os.close, found := open_folder(path, create))
        stack.callback(os.close, folder := os.open(".", flags, dir_fd=found))
        yield folder


def open_regular(path: Path) -> BinaryIO:
    # Opening a device can act on it, so look first. O_NONBLOCK covers a FIFO swapped in since.
    if not stat.S_ISREG(path.lstat().st_mode):
        kind = "a folder" if path.is_dir() else "a pipe, socket or device"
        raise ToolError("not a file", f"{path.name} is {kind}, not a regular file.")
    with inside(path.parent, flags=_ON_THE_WAY) as folder:
        flags = os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW
        return os.fdopen(os.open(path.name, flags, dir_fd=folder), "rb")


def save(path: Path, data: bytes, last_check: Callable[[], None] = lambda: None) -> None:
    """All or nothing: a full disk or a killed worker leaves the old file whole.

    `last_check` runs after the slow part, just before the file is replaced, and may raise.
    """
    before = path.stat() if path.exists() else None
    if before and not os.access(path, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
    draft = f".turnwatch-{secrets.token_hex(6)}"
    with inside(path.parent, create=True, flags=_ON_THE_WAY) as folder:
        try:
            with open(draft, "xb", opener=partial(os.open, mode=0o666, dir_fd=folder)) as file:
                if before:
                    with suppress(PermissionError):
                        os.fchown(file.fileno(), before.st_uid, before.st_gid)
                    os.fchmod(file.fileno(), stat.S_IMODE(before.st_mode))
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            last_check()
            os.replace(draft, path.name, src_dir_fd=folder, dst_dir_fd=folder)
        finally:
            with suppress(FileNotFoundError):
                os.unlink(draft, dir_fd=folder)
