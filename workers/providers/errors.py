"""Gives every provider's error a kind: by its code first, then its status, then its wording."""

import math
import re
import time
from collections.abc import Iterator, Mapping
from email.utils import mktime_tz, parsedate_tz
from typing import Any, Self

from sessions_app.values import Failure
from sessions_app.vocabulary import ErrorKind
from workers.providers.wire_json import Json, dig

QUOTA_CODES = {
    "api_key_spend_limit_exceeded",
    "billing_error",
    "billing_hard_limit_reached",
    "billing_not_active",
    "contract_spend_limit_reached",
    "credit_balance_exhausted",
    "enforced_spend_limit_reached",
    "insufficient_quota",
    "organization_spend_limit_exceeded",
    "project_spend_limit_exceeded",
    "servicequotaexceededexception",
}
OVERFLOW_CODES = {
    "context_length_exceeded",
    "exceed_context_size_error",
    "request_too_large",
    "too_many_prompt_tokens",
}
SAFETY_CODES = {
    "bio_policy",
    "content_filter",
    "content_policy_violation",
    "image_content_policy_violation",
    "misalignment_policy_violation",
}
CONNECTION_EXPIRED = "websocket_connection_limit_reached"

# An error inside a stream has no status of its own. These are the ones that its code stands for.
_CODES_BY_STATUS = {
    400: "invalid_request_error invalid_request invalid_prompt invalid_argument not_found_error "
    "data_residency_mismatch validationexception resourcenotfoundexception model_not_found "
    "previous_response_not_found invalid_stream_id failed_precondition not_found",
    401: "authentication_error permission_error invalid_api_key api_key_invalid unauthenticated "
    "permission_denied accessdeniedexception expiredtokenexception unrecognizedclientexception",
    408: "timeout_error vector_store_timeout modeltimeoutexception deadline_exceeded",
    424: "modelerrorexception",
    429: "rate_limit_error rate_limit_exceeded ramp_limit_exceeded slow_down throttlingexception "
    "resource_exhausted",
    503: "overloaded_error api_error server_error server_is_overloaded internalserverexception "
    "modelstreamerrorexception serviceunavailableexception modelnotreadyexception",
}
STATUS_OF = {code: status for status, codes in _CODES_BY_STATUS.items() for code in codes.split()}

_OVERFLOW = re.compile(
    r"(prompt|input) (is )?too long|exceeds the context window|maximum (context|prompt) length"
    r"|input token count.{0,80}exceeds the maximum|input tokens exceeded|reduce the length"
    r"|available context size|context size has been exceeded|greater than the context length"
    r"|exceed context limit"
)
_BAD_KEY = re.compile(r"(incorrect|invalid) api key|api key not valid")
_NO_CREDIT = re.compile(r"credit balance is too low")
_NO_ALLOWANCE = re.compile(r"\blimit: 0(?![\d.])")
_OUTPUT_LIMIT = re.compile(r"model output limit was reached")


class ProviderError(Exception):
    """Ends an attempt with a failure that is already classified."""

    def __init__(self, failure: Failure) -> None:
        super().__init__(failure.cause)
        self.failure = failure

    @classmethod
    def of(
        cls, kind: ErrorKind, cause: str, *, transient: bool = False, sentence: str = ""
    ) -> Self:
        return cls(Failure(kind, cause, transient, sentence=sentence))


def out_of_order(cause: str) -> ProviderError:
    """The server breaks its protocol's rules, and would do so again."""
    return ProviderError.of(ErrorKind.PROTOCOL, cause)


def garbled(cause: str) -> ProviderError:
    """A frame was damaged, which the next attempt may be spared."""
    return ProviderError.of(ErrorKind.PROTOCOL, cause, transient=True)


def cut_short(cause: str) -> ProviderError:
    return ProviderError.of(ErrorKind.INCOMPLETE, cause, transient=True)


class Report:
    """What an error says, whichever vendor's shape it has."""

    def __init__(self, body: Any, status: int | None, headers: Mapping[str, str]) -> None:
        if isinstance(body, list) and body:
            body = body[0]
        outer: Json = body if isinstance(body, dict) else {"message": body}
        nested = outer.get("error")
        error: Json = nested if isinstance(nested, dict) else outer
        wrapped = error.get("headers") or outer.get("headers")
        self.headers = {
            name.lower(): str(value)
            for name, value in {**headers, **(wrapped if isinstance(wrapped, dict) else {})}.items()
        }
        self.details = _tables(error.get("details"))
        self.message = str(error.get("message") or nested or outer.get("detail") or body or "")
        if upstream := dig(error, "metadata", "raw"):
            self.message += f" ({upstream})"
        labels = [
            self.headers.get("x-amzn-errortype", "").partition(":")[0],
            *(detail.get(key) for detail in self.details for key in ("error_code", "reason")),
            *(error.get(key) for key in ("code", "type", "status", "status_code")),
            *(outer.get(key) for key in ("status", "status_code")),
        ]
        words = [str(label).lower() for label in labels if label and label != "error"]
        self.codes = list(dict.fromkeys(word for word in words if not word.isdigit()))
        stated = [int(word) for word in words if re.fullmatch("[45][0-9][0-9]", word)]
        implied = [STATUS_OF[code] for code in self.codes if code in STATUS_OF]
        implied += [400 for code in self.codes if "image" in code]
        # With nothing to go by, an error in mid-stream is taken for the server's own.
        self.status = status or next(iter(stated + implied), 500)

    def has(self, codes: set[str]) -> bool:
        return not codes.isdisjoint(self.codes)

    def says(self, wording: re.Pattern[str]) -> bool:
        return wording.search(self.message.lower()) is not None


def classify(
    body: Any, status: int | None = None, headers: Mapping[str, str] | None = None
) -> Failure:
    """`status` is None for an error that came inside a stream."""
    report = Report(body, status, headers or {})
    kind, transient = _by_content(report) or _by_status(report.status)
    advice = report.headers.get("x-should-retry")
    if advice in ("true", "false") and kind not in (ErrorKind.QUOTA, ErrorKind.CONTEXT_OVERFLOW):
        transient = advice == "true"
    label = " ".join([f"HTTP {status}" if status else "Error in the stream", *report.codes])
    hint = next((wait for wait in _hints(report) if 0 < wait < math.inf), None)
    return Failure(kind, f"{label}: {report.message}", transient, hint if transient else None)


def _by_content(report: Report) -> tuple[ErrorKind, bool] | None:
    if _quota_is_spent(report):
        return ErrorKind.QUOTA, False
    if report.has({CONNECTION_EXPIRED, "websocket_stream_limit_reached"}):
        return ErrorKind.TRANSPORT, True
    # A throttle may speak of too many tokens, so it is recognized before an overflow is.
    if report.status == 429 or any(STATUS_OF.get(code) == 429 for code in report.codes):
        return ErrorKind.RATE_LIMIT, True
    if report.status == 413 or report.has(OVERFLOW_CODES) or report.says(_OVERFLOW):
        return ErrorKind.CONTEXT_OVERFLOW, False
    if report.has(SAFETY_CODES):
        return ErrorKind.SAFETY, False
    if report.status == 400 and (report.has({"api_key_invalid"}) or report.says(_BAD_KEY)):
        return ErrorKind.AUTH, False
    if report.says(_OUTPUT_LIMIT):
        return ErrorKind.LIMIT, False
    return None


def _by_status(status: int) -> tuple[ErrorKind, bool]:
    if status in (401, 403, 407):
        return ErrorKind.AUTH, False
    if status == 408:
        return ErrorKind.TIMEOUT, True
    if status == 409 or status >= 500:
        return ErrorKind.UNAVAILABLE, True
    if status in (424, 499):
        return ErrorKind.UNAVAILABLE, False
    return ErrorKind.INVALID_REQUEST, False


def _quota_is_spent(report: Report) -> bool:
    if report.status == 402 or report.has(QUOTA_CODES) or report.says(_NO_CREDIT):
        return True
    if report.status != 429:
        return False
    violations = [each for detail in report.details for each in _tables(detail.get("violations"))]
    return (
        any("PerDay" in str(violation.get("quotaId")) for violation in violations)
        or report.says(_NO_ALLOWANCE)
        or (report.has({"throttlingexception"}) and "per day" in report.message.lower())
    )


def _hints(report: Report) -> Iterator[float]:
    """The waits that the server names, in seconds, the most exact first."""
    for name in ("retry-after-ms", "x-amz-retry-after"):
        yield _number(report.headers.get(name, "")) / 1000
    after = report.headers.get("retry-after", "")
    yield _number(after)
    if (date := parsedate_tz(after)) and 1970 <= date[0] <= 9999:
        yield mktime_tz(date) - time.time()
    for detail in report.details:
        yield _number(str(detail.get("retryDelay", "")).removesuffix("s"))


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return 0


def _tables(value: Any) -> list[Json]:
    items = value if isinstance(value, list) else [value]
    return [item for item in items if isinstance(item, dict)]
