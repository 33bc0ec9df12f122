"""Sorts Claude Code's errors into our kinds. Its wording is only a cause, or a quote."""

import re

from sessions_app.mirrors.claude_code.rows import count, string, table, text_of
from sessions_app.mirrors.transcripts.reading import Row
from sessions_app.mirrors.wording import kind_from
from sessions_app.text import clip
from sessions_app.values import Failure
from sessions_app.vocabulary import ErrorKind

STOPPED = Failure(ErrorKind.CANCELLED, sentence="A person stopped this in Claude Code.")
CUT = Failure(ErrorKind.INCOMPLETE)
SENT_AGAIN = Failure(
    ErrorKind.INTERNAL, sentence="Claude Code sent this request again, and does not say why."
)
_UNEXPLAINED = "Claude Code reported an error whose cause is unknown."

_BY_NAME = {
    "authentication_failed": ErrorKind.AUTH,
    "billing_error": ErrorKind.QUOTA,
    "invalid_request": ErrorKind.INVALID_REQUEST,
    "max_output_tokens": ErrorKind.LIMIT,
    "rate_limit": ErrorKind.RATE_LIMIT,
    "server_error": ErrorKind.UNAVAILABLE,
}
_OWN_WORDING = {
    ErrorKind.QUOTA: re.compile(r"spend.limit|hit your \w* ?limit", re.IGNORECASE),
    ErrorKind.TRANSPORT: re.compile(r"connection (error|dropped)", re.IGNORECASE),
}
_STATUS = re.compile(r"(?:API Error:|HTTP) ([45]\d\d)\b")
_KEPT_CHARACTERS = 2000


def moved_to(session: str) -> Failure:
    return Failure(
        ErrorKind.CANCELLED, sentence=f"This goes on as Claude Code's session {session}."
    )


def of_retry(row: Row) -> Failure:
    """From a `system` row of subtype `api_error`."""
    error = table(row, "error")
    cause = " ".join(filter(None, [string(error, "formatted"), string(error, "message")]))
    return from_words(cause or str(error), count(error, "status"))


def of_error_message(row: Row) -> Failure:
    """From an `assistant` row with `isApiErrorMessage`."""
    text = text_of(row["message"]["content"])
    if row["message"].get("stop_reason") == "refusal":
        return Failure(ErrorKind.SAFETY, clip(text, _KEPT_CHARACTERS))
    named = _BY_NAME.get(string(row, "error"), ErrorKind.INTERNAL)
    if row.get("apiError") == "connection_failed":
        named = ErrorKind.TRANSPORT
    quote = string(table(row, "apiErrorParams"), "server_message")
    return from_words(text, count(row, "apiErrorStatus"), named, quote)


def from_words(
    text: str, status: int = 0, otherwise: ErrorKind = ErrorKind.INTERNAL, quote: str = ""
) -> Failure:
    cause = clip(text, _KEPT_CHARACTERS)
    if not status and (spelled := _STATUS.search(cause)):
        status = int(spelled[1])
    worded = next((kind for kind, words in _OWN_WORDING.items() if words.search(cause)), None)
    kind = worded or kind_from(cause, status, otherwise)
    sentence = _UNEXPLAINED if kind == ErrorKind.INTERNAL else ""
    return Failure(kind, cause, sentence=sentence, quote=clip(quote, _KEPT_CHARACTERS))
