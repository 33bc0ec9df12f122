"""Sorts another tool's error into one of our kinds, by its status and its wording."""

import re

from sessions_app.vocabulary import ErrorKind

_BY_STATUS = {
    401: ErrorKind.AUTH,
    402: ErrorKind.QUOTA,
    403: ErrorKind.AUTH,
    408: ErrorKind.TIMEOUT,
    413: ErrorKind.CONTEXT_OVERFLOW,
    429: ErrorKind.RATE_LIMIT,
}
_BY_WORDING = {
    ErrorKind.CONTEXT_OVERFLOW: r"context.(length|window)|prompt is too long",
    ErrorKind.QUOTA: r"insufficient.quota|credit balance|usage limit",
    ErrorKind.RATE_LIMIT: r"rate.limit|too many requests",
    ErrorKind.TIMEOUT: r"timed.?out|timeout",
    ErrorKind.TRANSPORT: r"econn|socket|connection (reset|lost|closed|refused)|to connect",
    ErrorKind.UNAVAILABLE: r"overloaded|unavailable",
}
_WORDING_CHARACTERS = 2000


def kind_from(
    message: str, status: int = 0, otherwise: ErrorKind = ErrorKind.INTERNAL
) -> ErrorKind:
    start = message[:_WORDING_CHARACTERS]
    worded = next((k for k, words in _BY_WORDING.items() if re.search(words, start, re.I)), None)
    if status >= 400 and worded not in (ErrorKind.CONTEXT_OVERFLOW, ErrorKind.QUOTA):
        usual = ErrorKind.UNAVAILABLE if status >= 500 else ErrorKind.INVALID_REQUEST
        return _BY_STATUS.get(status, usual)
    return worded or otherwise
