"""What `write` and `edit` share: a change is worked out first, and then shown or saved."""

import re
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from sessions_app.tools import disk
from sessions_app.tools.context import Context, ToolError
from sessions_app.tools.diff import Diff, diff
from sessions_app.values import ToolResult

# An accent in a Latin word, or two Chinese, Japanese or Korean characters in a row.
_WORD_BEYOND_ASCII = re.compile("[A-Za-z][À-ý]|[À-ý][a-z]|[\u3040-\ud7af]{2}")
# UTF-8 as it looks when it is read as Western text.
_MISREAD_UTF_8 = re.compile("[Â-ô][\x80-\xbf\u0152-\u2122]")
_STRAY_BYTE = re.compile("[\udc80-\udcff]")


@dataclass(frozen=True)
class Proposal:
    path: Path
    name: str
    # The file as it was found, and its text. Both are None for a new file.
    found: disk.Contents | None
    before: str | None
    after: str
    data: bytes

    @cached_property
    def change(self) -> Diff:
        return diff(self.name, self.before, self.after)

    @property
    def preview(self) -> str:
        """Never empty, so that a call without a diff is one that nobody was shown."""
        nothing = "An empty file is created" if self.before is None else "Nothing changes"
        return self.change.text or f"--- a/{self.name}\n+++ b/{self.name}\n\\ {nothing}\n"

    def save(self, verb: str, context: Context, is_known: bool = True) -> ToolResult:
        """`is_known` is false where the file holds changes that the model has not seen."""
        if context.approved_diff and context.approved_diff != self.preview:
            raise changed_since("shown for approval", self.name)
        disk.save(self.path, self.data, self._require_as_found)
        summary = f"+{self.change.added:,} -{self.change.removed:,}"
        return ToolResult(
            True,
            f"{verb} {self.name} ({summary} lines).",
            summary,
            diff=self.change.text,
            path=self.name,
            digest=self._digest_as_saved() if is_known else "",
        )

    def _digest_as_saved(self) -> str:
        # Taken from our own bytes where possible, as someone may have changed the file again.
        fits = len(self.data) <= disk.EDIT_LIMIT
        return (disk.Contents(self.data, len(self.data)) if fits else disk.load(self.path)).digest

    def _require_as_found(self) -> None:
        if (disk.load(self.path) if self.path.exists() else None) != self.found:
            raise changed_since("read", self.name)


def changed_since(moment: str, name: str) -> ToolError:
    return ToolError(
        f"changed since it was {moment}",
        f"{name} has changed since it was {moment}, so it was left as it is. Read it again.",
    )


def encoded(
    name: str, found: disk.Contents, encoding: disk.Encoding, before: str, after: str
) -> bytes:
    """`after` in the file's own encoding, or a refusal if those bytes might be wrong."""
    try:
        data, gives_back_its_bytes = encoding.encode(after), encoding.encode(before) == found.data
    except UnicodeError:
        raise wrong_encoding(name, f"is in {encoding.name}, which cannot hold that text") from None
    if not gives_back_its_bytes:
        raise wrong_encoding(name, f"has bytes that saving it as {encoding.name} would change")
    if not _is_safe_to_extend(encoding, before) and not _adds_only_ascii(before, after):
        raise wrong_encoding(name, "is not valid UTF-8, so only ASCII can be added to it safely")
    return data


def _adds_only_ascii(before: str, after: str) -> bool:
    return "".join(Counter(after) - Counter(before)).isascii()


def _is_safe_to_extend(encoding: disk.Encoding, text: str) -> bool:
    """A stray byte is too little to go by: new bytes might mix two encodings in one file."""
    if _STRAY_BYTE.search(text):
        return False
    if encoding.name.startswith("utf-"):
        return True
    return bool(_WORD_BEYOND_ASCII.search(text)) and not _MISREAD_UTF_8.search(text)


def wrong_encoding(name: str, cause: str) -> ToolError:
    advice = "Nothing was changed. Convert the file with the shell first, if that is wanted."
    return ToolError("wrong encoding", f"{name} {cause}. {advice}")
