"""Makes outside text safe to store in either database and to send to any provider."""

import re
from typing import Any

_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")


def storable(text: str) -> str:
    """Replace NUL and lone surrogates, one for one, so that offsets stay true."""
    return _UNSTORABLE.sub("\ufffd", text)


def storable_json(value: Any) -> Any:
    match value:
        case str():
            return storable(value)
        case dict():
            return {storable(str(key)): storable_json(item) for key, item in value.items()}
        case list() | tuple():
            return [storable_json(item) for item in value]
        case _:
            return value


def clip(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def clip_middle(text: str, limit: int) -> str:
    if len(text) <= limit:
        return text
    half = limit // 2
    return (
        f"{text[:half]}\n[{len(text) - 2 * half:,} characters omitted]\n{text[len(text) - half :]}"
    )


def estimate_tokens(size_in_bytes: int) -> int:
    """Near the truth for English prose, and below it for code and most other scripts."""
    return size_in_bytes // 4
