"""Opens and saves a workspace's files without hanging on them or changing more than was asked."""

import codecs
import errno
import os
import re
import secrets
import stat
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from msgspec import Struct

from workers.tools.context import ToolError

# UTF-32's mark begins with UTF-16's, so it is tried first.
_MARKED = ("utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be", "utf-8")
_STRAY_BYTE = re.compile("[\udc80-\udcff]")
_WIDE_CHARACTER = re.compile("[^\x00-\x7f\udc80-\udcff]")


class Encoding(Struct, frozen=True):
    """Gives back every byte that it decoded, valid or not."""

    name: str
    mark: bytes = b""

    @property
    def errors(self) -> str:
        return "surrogateescape" if self.name in ("utf-8", "latin-1") else "surrogatepass"

    def decode(self, data: bytes) -> str:
        return data[len(self.mark) :].decode(self.name, self.errors)

    def encode(self, text: str) -> bytes:
        return self.mark + text.encode(self.name, self.errors)


def encoding_of(data: bytes) -> Encoding | None:
    """None for a binary file. `data` may be just the file's start."""
    for name in _MARKED:
        if data.startswith(mark := "\ufeff".encode(name)):
            return Encoding(name, mark)
    if b"\0" in data[:8192]:
        return None
    text = codecs.getincrementaldecoder("utf-8")("surrogateescape").decode(data)
    legacy = _STRAY_BYTE.search(text) and not _WIDE_CHARACTER.search(text)
    return Encoding("latin-1" if legacy else "utf-8")


def open_regular(path: Path) -> BinaryIO:
    # Opening a device can act on it, so look first. O_NONBLOCK covers a FIFO swapped in since.
    if not stat.S_ISREG(path.lstat().st_mode):
        kind = "a folder" if path.is_dir() else "a pipe, socket or device"
        raise ToolError("not a file", f"{path.name} is {kind}, not a regular file.")
    return os.fdopen(os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW), "rb")


def save(path: Path, data: bytes) -> None:
    """All or nothing: a full disk or a killed worker leaves the old file whole."""
    before = path.stat() if path.exists() else None
    if before and not os.access(path, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".turnwatch-{secrets.token_hex(6)}")
    try:
        with draft.open("xb") as file:
            if before:
                with suppress(PermissionError):
                    os.fchown(file.fileno(), before.st_uid, before.st_gid)
                os.fchmod(file.fileno(), stat.S_IMODE(before.st_mode))
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
