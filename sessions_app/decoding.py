"""Bytes become text here, for files in no fixed format. Nothing here imports Django."""

from collections.abc import Sequence

import chardet

_MARKED_OR_UTF_8 = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-32")
# For a file that must be text. In any other, binary data could pass for UTF-16 with no mark.
UNICODE = (*_MARKED_OR_UTF_8, "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be")
# One alphabet of single bytes only: a few accents are too little to tell Western text from others.
ANY_TEXT = (*_MARKED_OR_UTF_8, "cp1252", "latin-1", "cp932", "euc-jp", "gb18030", "big5", "cp949")

# Logs and scripts use these as colours, separators and escapes. To chardet they mean binary.
_CONTROLS_IN_TEXT = bytes(set(range(1, 32)) - set(b"\t\n\r"))
_AS_SPACES = bytes.maketrans(_CONTROLS_IN_TEXT, b" " * len(_CONTROLS_IN_TEXT))


class NotText(ValueError):
    """The bytes are those of a binary file."""


def encoding_of(data: bytes, among: Sequence[str] = ANY_TEXT) -> str:
    """A codec that also takes off a byte order mark. `data` may be just the start of a file."""
    found = chardet.detect(
        data.translate(_AS_SPACES),
        max_bytes=len(data) + 1,
        include_encodings=among,
        no_match_encoding="utf-8",
        prefer_superset=False,
        compat_names=False,
    )["encoding"]
    if found is None:
        raise NotText("It is a binary file, not text.")
    # ASCII fits many codecs, and what is added to it should be UTF-8.
    return "utf-8" if data.isascii() and not found.startswith("utf-") else found


def decode(data: bytes, among: Sequence[str] = ANY_TEXT, errors: str = "strict") -> str:
    """Raises `NotText`, or `UnicodeDecodeError` at the first byte that fits none of `among`."""
    return data.decode(encoding_of(data, among), errors)
