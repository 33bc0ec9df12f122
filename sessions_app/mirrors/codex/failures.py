"""Sorts Codex's errors into our kinds. Its wording goes no further than `Failure.cause`."""

import re

from sessions_app.mirrors.codex.shapes import Error
from sessions_app.mirrors.wording import kind_from
from sessions_app.values import Failure
from sessions_app.vocabulary import ErrorKind

CUT = Failure(
    ErrorKind.TRANSPORT,
    sentence="This reply was cut off, and Codex asked again without storing why.",
)
STOPPED = Failure(ErrorKind.CANCELLED, sentence="Codex was told to stop this.")
STEERED = Failure(ErrorKind.CANCELLED, sentence="Codex took this up with the next prompt.")
UNTOLD = Failure(
    ErrorKind.INTERNAL,
    sentence="Codex ended this turn without an answer. This version of it does not store why.",
)
# How an error begins that is about a response which has been stored as a whole one.
STOPPED_SHORT = "Incomplete response returned"
# How those begin that are about a request's HTTP status.
REFUSED = ('{"error"', "unexpected status", "exceeded retry limit")
# No provider begins a reply and then ends it for one of these.
BEFORE_OUTPUT = (ErrorKind.AUTH, ErrorKind.QUOTA, ErrorKind.RATE_LIMIT)
_UNEXPLAINED = "Codex reported an error whose cause is unknown."

_BY_NAME = {
    "bad_request": ErrorKind.INVALID_REQUEST,
    "context_window_exceeded": ErrorKind.CONTEXT_OVERFLOW,
    "internal_server_error": ErrorKind.UNAVAILABLE,
    "server_overloaded": ErrorKind.UNAVAILABLE,
    "unauthorized": ErrorKind.AUTH,
    "usage_limit_exceeded": ErrorKind.QUOTA,
}
# Most errors are named "other". These words are tried before those that all tools share.
_BY_WORDS = {
    "reason: max_output_tokens": ErrorKind.LIMIT,
    "reason: content_filter": ErrorKind.SAFETY,
    STOPPED_SHORT: ErrorKind.INCOMPLETE,
    "stream closed before": ErrorKind.INCOMPLETE,
    "ran out of room": ErrorKind.CONTEXT_OVERFLOW,
}
_OTHERWISE = {
    "invalid_request_error": ErrorKind.INVALID_REQUEST,
    "stream disconnected": ErrorKind.TRANSPORT,
}
_STATUS = re.compile(r"status:? (\d{3})\b")


def failure_from(error: Error) -> Failure:
    message, name = error.message, error.codex_error_info
    status = _STATUS.search(message[:200])
    kind = (
        (_BY_NAME.get(name) if isinstance(name, str) else None)
        or _first_in(message, _BY_WORDS)
        or kind_from(
            message,
            int(status[1]) if status else 0,
            _first_in(message, _OTHERWISE) or ErrorKind.INTERNAL,
        )
    )
    return Failure(kind, message, sentence=_UNEXPLAINED if kind == ErrorKind.INTERNAL else "")


def _first_in(message: str, kinds: dict[str, ErrorKind]) -> ErrorKind | None:
    return next((kind for words, kind in kinds.items() if words in message), None)
