"""Opens a zip, and refuses one that is too large before any of it is unpacked."""

import lzma
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import PurePath
from typing import IO

from sessions_app.importing.choosing import SUFFIXES
from sessions_app.importing.entries import Entry, chosen_from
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


def entries_in(packed: zipfile.ZipFile, outer: Entry) -> list[Entry]:
    """In the order of their names, by which our exports' trees come before their subagents."""
    members = chosen_from({each.path: each for each in _entries(packed, outer.name)})
    if not members:
        raise Invalid(f"This zip holds no {', '.join(SUFFIXES)} file of a session.")
    require_within_limits(members)
    return members


def _entries(packed: zipfile.ZipFile, name: str) -> Iterator[Entry]:
    for member in (each for each in packed.infolist() if not each.is_dir()):
        # Windows PowerShell writes its own separator.
        path, opener = (
            PurePath(member.filename.replace("\\", "/")),
            partial(unpacked, packed, member),
        )
        modified = int("".join(f"{number:02}" for number in member.date_time))
        yield Entry(f"{name}/{member.filename}", path, opener, member.file_size, modified)


def require_within_limits(members: list[Entry]) -> None:
    """The stated sizes can be trusted, since `zipfile` unpacks no more than a member states."""
    if len(members) > MAX_FILES:
        raise TooLarge(f"It holds {len(members):,} files, and the limit is {MAX_FILES:,}.")
    if sum(member.size for member in members) > MAX_UNPACKED_BYTES:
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
