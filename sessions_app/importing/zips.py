"""Opens a zip, and refuses one that is too large before any of it is unpacked."""

import lzma
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

from sessions_app.refusals import Invalid, TooLarge

MAX_FILES = 10_000
MAX_UNPACKED_BYTES = 10 * 1000**3
_OPENINGS = (b"PK\x03\x04", b"PK\x05\x06")
_ENCRYPTED = 0x1


def opens_a_zip(head: bytes) -> bool:
    return head.startswith(_OPENINGS)


def open_zip(stream: IO[bytes]) -> zipfile.ZipFile:
    with _explained():
        return zipfile.ZipFile(stream)


def require_within_limits(members: list[zipfile.ZipInfo]) -> None:
    """The stated sizes can be trusted, since `zipfile` unpacks no more than a member states."""
    if len(members) > MAX_FILES:
        raise TooLarge(f"It holds {len(members):,} files, and the limit is {MAX_FILES:,}.")
    if sum(member.file_size for member in members) > MAX_UNPACKED_BYTES:
        raise TooLarge(f"It unpacks to more than the limit of {MAX_UNPACKED_BYTES // 1000**3} GB.")


@contextmanager
def unpacked(packed: zipfile.ZipFile, member: zipfile.ZipInfo) -> Iterator[IO[bytes]]:
    if member.flag_bits & _ENCRYPTED:
        raise Invalid("It has a password. Unpack the zip, and import the folder.")
    with _explained(), packed.open(member) as stream:
        yield stream


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, UnicodeDecodeError):
        raise Invalid("The zip is damaged or cut short.") from None
    except NotImplementedError:
        raise Invalid("This kind of zip is not read. Unpack it, and import the folder.") from None
