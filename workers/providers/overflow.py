"""How servers say that a request has too many tokens, and what limit they name.

Every function here takes a message in lower case.
"""

import re
from typing import NamedTuple

# A smaller number is a count of something else, such as an error's code.
SMALLEST_LIMIT = 256

_WINDOW = r"context[ _-]?(?:length|window|size|limit)"
_TOO_MUCH = r"exceed|(?:longer|greater|larger) than|too (?:long|large|big)|not fit|overflow"
_OVERFLOW = re.compile(
    "|".join(
        [
            rf"(?:{_TOO_MUCH}).{{0,80}}{_WINDOW}",
            rf"{_WINDOW}.{{0,30}}(?:exceed|overflow|only|too small|is full)",
            r"exceeds the (?:\w+ )?context\b(?! deadline)|configured context size",
            r"max(?:imum)? (?:allowed )?(?:context|prompt|input|model|sequence) (?:length|limit)",
            r"(?:prompt|input|conversation|messages)(?: \w+){0,2} too (?:long|large)",
            r"(?:input|prompt) (?:token count|tokens|length).{0,80}(?:exceed|only supports)",
            r"too many (?:input |prompt )?tokens|token limit exceeded|exceeded model token limit",
            r"prompt exceeds|range of input length|reduce the length|more than max tokens",
            r"tokens \+ `max_new_tokens` must be|current length is \d+ while limit is",
            r"request (?:payload size exceeds|entity too large)",
        ]
    )
)
_THROTTLE = re.compile(r"rate.?limit|too many requests|per min|please wait")
_NUMBER = r"(\d{1,3}(?:,\d{3}){1,2}|\d{1,9})(?![\d,]*\d| bytes)"
# The first of these that is found names the limit.
_LIMITS = [
    re.compile(pattern)
    for pattern in (
        rf"(?: >|<=|\[1,|only supports(?: up to)?|tokens allowed|max input tokens:) \(?{_NUMBER}",
        rf"(?:{_WINDOW}|max(?:imum)? (?:\w+ ){{1,2}}length)(?: is| of| only|:)* \(?{_NUMBER}",
        rf"limit(?: of this model)?(?: is| of|:) {_NUMBER}",
        rf"with {_NUMBER} maximum",
    )
]
_DEMAND = re.compile(
    rf"(output )?tokens per .{{0,30}}limit:? {_NUMBER},.{{0,30}}requested:? ~?{_NUMBER}"
)


class Demand(NamedTuple):
    """What one request asked of an allowance of tokens for a minute or a day."""

    limit: int
    requested: int
    is_for_output: bool = False


def is_described(message: str) -> bool:
    return bool(_OVERFLOW.search(message)) and not _THROTTLE.search(message)


def stated_limit(message: str) -> int | None:
    numbers = (_integer(found[1]) for limit in _LIMITS for found in limit.finditer(message))
    return next((number for number in numbers if number >= SMALLEST_LIMIT), None)


def stated_demand(message: str) -> Demand | None:
    found = _DEMAND.search(message)
    return Demand(_integer(found[2]), _integer(found[3]), bool(found[1])) if found else None


def _integer(digits: str) -> int:
    return int(digits.replace(",", ""))
