"""Reads a call's arguments strictly. `slips.py` has what may be put right first."""

import json
import math
import re
from typing import Any

from workers.providers.wire_json import Json

MAX_DEPTH = 64
_SURROGATE = re.compile("[\ud800-\udfff]")


class ArgumentsError(ValueError):
    """Its text is written for the model. `cut` means valid as far as it goes."""

    def __init__(self, problem: str, *, cut: bool = False) -> None:
        super().__init__(f"The arguments {problem}.")
        self.cut = cut


def mend_surrogates(text: str) -> str:
    """Join the halves of each pair, and replace a half that stands alone."""
    if text.isascii() or not _SURROGATE.search(text):
        return text
    return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")


def parse(text: str) -> Json:
    try:
        value = json.loads(
            text, parse_float=_finite, parse_constant=_finite, object_pairs_hook=_unambiguous
        )
    except json.JSONDecodeError as error:
        cut = error.msg.startswith("Unterminated") or error.pos >= len(text.rstrip())
        problem = f"are not valid JSON (character {error.pos + 1} of {len(text)})"
        raise ArgumentsError(problem, cut=cut) from error
    except ArgumentsError:
        raise
    except (ValueError, RecursionError) as error:
        raise ArgumentsError("are nested too deeply or hold too long a number") from error
    if not isinstance(value, dict):
        raise ArgumentsError("must be a JSON object")
    return dict(_mended(value, MAX_DEPTH))


def whole(text: str) -> Json | None:
    try:
        return parse(text)
    except ArgumentsError:
        return None


def _finite(literal: str) -> float:
    number = float(literal)
    if not math.isfinite(number):
        raise ArgumentsError("hold a number that is not finite")
    return number


def _unambiguous(pairs: list[tuple[str, Any]]) -> Json:
    result: Json = {}
    for key, value in pairs:
        if result.setdefault(key, value) != value:
            raise ArgumentsError("give one key two values")
    return result


def _mended(value: Any, depth: int) -> Any:
    if depth < 0:
        raise ArgumentsError(f"are nested more than {MAX_DEPTH} deep")
    match value:
        case str():
            return mend_surrogates(value)
        case dict():
            return {mend_surrogates(key): _mended(item, depth - 1) for key, item in value.items()}
        case list():
            return [_mended(item, depth - 1) for item in value]
        case _:
            return value
