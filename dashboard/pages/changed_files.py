"""How a changed file is shown: its name, its fold, and what its lines cannot say."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from urllib.parse import urlencode

from dashboard.pages import markup
from sessions_app.files.values import EXECUTABLE, LINK, FileChange

# Past this a file starts folded, so that a lock file does not bury the work.
MAX_OPEN_LINES = 500
MAX_FILES = 2000


@dataclass
class ShownFile:
    change: FileChange
    # Where its diff is, less the query.
    address: str = ""
    # Whatever else its fold shows, so that it loads again when that changes.
    version: object = ""

    @property
    def id(self) -> str:
        return f"file-{_digest(self.change.name)}"

    @cached_property
    def spelled(self) -> str:
        return spelled(self.change.path)

    @property
    def folder(self) -> str:
        return self.spelled[: self.spelled.rfind("/") + 1]

    @property
    def name(self) -> str:
        return self.spelled.removeprefix(self.folder)

    @property
    def lines(self) -> int:
        return (self.change.added or 0) + (self.change.removed or 0)

    @property
    def starts_open(self) -> bool:
        return self.lines <= MAX_OPEN_LINES and self.change.status != "deleted"

    @property
    def diff_url(self) -> str:
        version = _digest(f"{self.change.old} {self.change.new} {self.version}".encode())
        return f"{self.address}?{urlencode({'path': self.change.path, 'v': version})}"

    @property
    def remarks(self) -> list[str]:
        change = self.change
        old, new = change.old[:6], change.new[:6]
        is_same_content = change.old[7:] == change.new[7:]
        said = {
            "It is over 10 MB, so its content is not kept.": change.is_large,
            "It is a binary file.": change.is_binary,
            "It is empty.": change.added == change.removed == 0 and not (old and new),
            "It is a link. Its one line is where it leads.": new == LINK,
            "It was a link.": old == LINK != new,
            "It is now executable.": new == EXECUTABLE != old,
            "It is no longer executable.": bool(new) and old == EXECUTABLE != new,
            "Its content is the same.": bool(old) and is_same_content,
            "Git ignores this file, so it is not among the session's changes.": change.ignored,
        }
        return [sentence for sentence, holds in said.items() if holds]


def spelled(path: str) -> str:
    """A name may hold a newline, or characters that make it look like another."""
    return markup.revealed(path).replace("\n", "\\n").replace("\t", "\\t")


def in_order(files: Iterable[ShownFile]) -> list[ShownFile]:
    """Each folder's own files together, as the list shows them."""
    return sorted(files, key=lambda file: (file.folder.split("/"), file.name))


def by_folder(files: list[ShownFile]) -> list[tuple[str, list[ShownFile]]]:
    return [(folder, list(some)) for folder, some in groupby(files, key=lambda file: file.folder)]


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]
