"""What the record holds about changed files. Nothing here imports Django."""

import os
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Annotated, Any, Literal
from uuid import UUID

import msgspec
from msgspec import Meta, Struct

# How many changes a call's row lists, and a tree's. The snapshots have them all.
MAX_LISTED_FOR_A_CALL = 1_000
MAX_LISTED_FOR_A_TREE = 10_000
# A file whose content is not kept stands in a snapshot as git's link to an object elsewhere.
NOT_KEPT = "160000"
LINK = "120000"
EXECUTABLE = "100755"
PLAIN = "100644"

TreeId = Annotated[str, Meta(pattern=r"\A([0-9a-f]{40})?\Z")]
# A file's git mode and the id of its content, or empty where there is no file.
Version = Annotated[str, Meta(pattern=r"\A((100644|100755|120000|160000) [0-9a-f]{40})?\Z")]
Lines = Annotated[int, Meta(ge=0, lt=2**31)]


class FileChange(Struct, frozen=True, omit_defaults=True):
    path: str
    status: Literal["added", "modified", "deleted"]
    # None for a file that is binary, or whose content is not kept.
    added: Lines | None
    removed: Lines | None
    old: Version = ""
    new: Version = ""
    # The name's bytes, where they are not the UTF-8 of `path`.
    raw: bytes = b""
    # Snapshots do not follow this file. Only the call that named it knows of the change.
    ignored: bool = False

    @property
    def name(self) -> bytes:
        return self.raw or self.path.encode()

    @property
    def is_large(self) -> bool:
        return self.old.startswith(NOT_KEPT) or self.new.startswith(NOT_KEPT)

    @property
    def is_binary(self) -> bool:
        return self.added is None and not self.is_large


class Other(Struct, frozen=True):
    """Something else that was at work in the folder."""

    session_id: UUID | None
    title: str
    call: str = ""

    def __str__(self) -> str:
        return f"“{self.title}” ({self.call})" if self.session_id else self.title


class CallFiles(Struct, frozen=True, omit_defaults=True):
    before: TreeId = ""
    after: TreeId = ""
    # None until they are known. `unknown` says why they never will be.
    changes: list[FileChange] | None = None
    count: Lines = 0
    unknown: str = ""
    # What had changed outside any call when this one began.
    outside: list[FileChange] = []
    outside_count: Lines = 0
    alongside: list[Other] = []
    reverted_by: str = ""
    reverted_at: datetime | None = None

    def as_json(self) -> Any:
        return msgspec.to_builtins(self)


def shown(name: bytes) -> str:
    return name.decode(errors="backslashreplace")


def change_of(
    name: bytes, old: str, new: str, added: int | None = None, removed: int | None = None
) -> FileChange:
    path = shown(name)
    if NOT_KEPT in (old[:6], new[:6]):
        added = removed = None
    raw = b"" if path.encode() == name else name
    status: Any = "modified" if old and new else "added" if new else "deleted"
    return FileChange(path, status, added, removed, old, new, raw)


def blob_ids(changes: Iterable[FileChange]) -> set[str]:
    """Of the contents that their diffs need."""
    kept = (change for change in changes if not change.is_large)
    return {version[7:] for change in kept for version in (change.old, change.new) if version}


def listed(paths: Sequence[str], count: int = 0, most: int = 10) -> str:
    more = max(count, len(paths)) - len(paths[:most])
    return ", ".join(paths[:most]) + (f" and {more:,} more" if more else "")


def cause_of(error: Exception) -> str:
    """A sentence for a failure of git or of the disk."""
    if not isinstance(error, OSError):
        return str(error)
    where = (
        f": {shown(os.fsencode(error.filename))}" if isinstance(error.filename, str | bytes) else ""
    )
    return f"{error.strerror or type(error).__name__}{where}."
