"""Sorts opencode's errors into our kinds. Its wording goes no further than `Failure.cause`."""

import re

from sessions_app.mirrors.opencode.reading.transcript import Claim
from sessions_app.mirrors.wording import kind_from
from sessions_app.values import Failure
from sessions_app.vocabulary import ErrorKind

UNEXPLAINED = "opencode reported an error whose cause is unknown."
_SENTENCES = {
    ErrorKind.CANCELLED: "opencode was told to stop this.",
    ErrorKind.INTERNAL: UNEXPLAINED,
}

_BY_NAME = {
    "MessageAbortedError": ErrorKind.CANCELLED,
    "ProviderAuthError": ErrorKind.AUTH,
    "ContextOverflowError": ErrorKind.CONTEXT_OVERFLOW,
    "ContentFilterError": ErrorKind.SAFETY,
    "MessageOutputLengthError": ErrorKind.LIMIT,
    "StructuredOutputError": ErrorKind.PROTOCOL,
    "aborted": ErrorKind.CANCELLED,
    "provider.auth": ErrorKind.AUTH,
    "provider.quota": ErrorKind.QUOTA,
    "provider.budget-limit": ErrorKind.QUOTA,
    "provider.timeout": ErrorKind.TIMEOUT,
    "provider.content-filter": ErrorKind.SAFETY,
    "provider.invalid-output": ErrorKind.INCOMPLETE,
    "provider.rate-limit": ErrorKind.RATE_LIMIT,
    "provider.internal": ErrorKind.UNAVAILABLE,
}
# These names cover several kinds, so the wording is tried first.
_BY_BROAD_NAME = {
    "provider.transport": ErrorKind.TRANSPORT,
    "provider.invalid-request": ErrorKind.INVALID_REQUEST,
}
_REFUSALS = {
    Claim.DENIED: r"The user (rejected permission|declined this tool call)",
    Claim.DISMISSED: r"The user dismissed this question",
    Claim.BLOCKED: r"The user has specified a rule",
    Claim.MALFORMED: r"The \S+ tool was called with invalid arguments|Invalid arguments for tool",
    Claim.UNKNOWN_TOOL: r"No tool named|Model tried to call unavailable tool",
}


def failure_from(message: str, name: str = "", status: int | None = None) -> Failure:
    kind = _BY_NAME.get(name) or kind_from(
        message, status or 0, _BY_BROAD_NAME.get(name, ErrorKind.INTERNAL)
    )
    cause = ": ".join(filter(None, [name, message]))
    return Failure(kind, cause, sentence=_SENTENCES.get(kind, ""))


def refusal_in(error: str) -> Claim | None:
    """Both versions store a call that they refused to start as one that ran and failed."""
    return next((claim for claim, start in _REFUSALS.items() if re.match(start, error)), None)
