"""Gives every provider's error a kind: by its code first, then its status, then its wording."""

import re
from collections.abc import Mapping
from typing import Any, Self

from msgspec.structs import replace

from sessions_app.values import Failure
from sessions_app.vocabulary import ErrorKind
from workers.providers import overflow
from workers.providers.error_report import STATUS_OF, Report
from workers.providers.overflow import Demand
from workers.providers.wire_json import count

QUOTA_CODES = {
    "api_key_spend_limit_exceeded",
    "arrearage",
    "billing_error",
    "billing_hard_limit_reached",
    "billing_not_active",
    "budget_exceeded",
    "contract_spend_limit_reached",
    "credit_balance_exhausted",
    "enforced_spend_limit_reached",
    "exceeded_current_quota_error",
    "insufficient_quota",
    "organization_spend_limit_exceeded",
    "organization_usage_limit_exceeded",
    "project_spend_limit_exceeded",
    "servicequotaexceededexception",
    "session_budget_exceeded",
    "usage_limit_exceeded",
    "usage_limit_reached",
    "usage_not_included",
}
OVERFLOW_CODES = {
    "context_length_exceeded",
    "exceed_context_size_error",
    "model_context_window_exceeded",
    "model_max_prompt_tokens_exceeded",
    "request_too_large",
    "too_many_prompt_tokens",
}
SAFETY_CODES = {
    "bio_policy",
    "content_filter",
    "content_policy_violation",
    "cyber_policy",
    "data_inspection_failed",
    "image_content_policy_violation",
    "misalignment_policy_violation",
}
# The server could not make a call out of what the model wrote.
BAD_GENERATION_CODES = {"output_parse_failed", "tool_use_failed"}
CONNECTION_EXPIRED = "websocket_connection_limit_reached"
BYTES_PER_TOKEN = 4
# They tell of the server's state, whatever the request was.
BUSY_STATUSES = (503, 504, 529)

_BAD_KEY = re.compile(r"(incorrect|invalid) api key|api key not valid")
_NO_CREDIT = re.compile(
    r"credit balance is too low|insufficient (account )?(balance|credits)"
    r"|reached your specified (\w+ ){0,2}usage limits"
)
_NO_ALLOWANCE = re.compile(r"\blimit:? 0(?![\d.])")
_OUTPUT_LIMIT = re.compile(r"model output limit was reached")
_FLAGGED = re.compile(r"violating our usage polic|blocked by content filtering")
_BAD_GENERATION = re.compile(r"(error parsing|failed to parse) tool call")
_LONG_CONTEXT_IS_EXTRA = re.compile(r"required for long context")
# llama.cpp answers 500 where its chat template cannot take the request.
_TEMPLATE_REFUSES = re.compile(r"requires --jinja|jinja exception")
_ABOUT_TOKENS = re.compile(r"(?<!output )tokens per min")
_ALLOWANCE_HEADERS = ("anthropic-ratelimit-input-tokens-{}", "x-ratelimit-{}-tokens")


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


def classify(
    body: Any,
    status: int | None = None,
    headers: Mapping[str, str] | None = None,
    request_bytes: int = 0,
) -> Failure:
    """`status` is None for an error that came inside a stream."""
    report = Report(body, status, headers or {})
    failure = _by_content(report, request_bytes) or _by_status(report.status)
    transient = failure.transient
    advice = report.headers.get("x-should-retry")
    hopeless = failure.kind in (ErrorKind.QUOTA, ErrorKind.CONTEXT_OVERFLOW)
    if advice in ("true", "false") and not hopeless:
        transient = advice == "true"
    label = " ".join([f"HTTP {status}" if status else "Error in the stream", *report.codes])
    return replace(
        failure,
        cause=f"{label}: {report.message}",
        quote=report.quote,
        transient=transient,
        server_is_busy=report.status in BUSY_STATUSES,
        retry_after=report.retry_after() if transient else None,
    )


def _by_content(report: Report, request_bytes: int) -> Failure | None:
    # A throttle may speak of too many tokens, so it is recognized before an overflow is.
    throttled = report.status == 429 or any(STATUS_OF.get(code) == 429 for code in report.codes)
    if _quota_is_spent(report, throttled=throttled):
        return Failure(ErrorKind.QUOTA)
    if report.has({CONNECTION_EXPIRED, "websocket_stream_limit_reached"}):
        return Failure(ErrorKind.TRANSPORT, transient=True)
    if throttled:
        return _throttle(report, request_bytes)
    # Before any wording is searched for an overflow, since this message holds the model's text.
    if report.has(BAD_GENERATION_CODES) or report.says(_BAD_GENERATION):
        sentence = "The model wrote a tool call that the provider could not read."
        return Failure(ErrorKind.EMPTY, transient=True, sentence=sentence)
    described = report.status not in BUSY_STATUSES and overflow.is_described(report.wording)
    if report.status == 413 or report.has(OVERFLOW_CODES) or described:
        limit = count(report.error, "n_ctx") or overflow.stated_limit(report.wording)
        return Failure(ErrorKind.CONTEXT_OVERFLOW, token_limit=limit)
    if report.has(SAFETY_CODES) or report.says(_FLAGGED):
        return Failure(ErrorKind.SAFETY)
    if report.status == 400 and (report.has({"api_key_invalid"}) or report.says(_BAD_KEY)):
        return Failure(ErrorKind.AUTH)
    if report.has({"max_output_tokens"}) or report.says(_OUTPUT_LIMIT):
        return Failure(ErrorKind.LIMIT)
    return Failure(ErrorKind.INVALID_REQUEST) if report.says(_TEMPLATE_REFUSES) else None


def _throttle(report: Report, request_bytes: int) -> Failure:
    """No wait helps a request that is larger than the whole allowance."""
    if report.says(_LONG_CONTEXT_IS_EXTRA):
        return Failure(ErrorKind.CONTEXT_OVERFLOW)
    demand = overflow.stated_demand(report.wording) or _implied_demand(report, request_bytes)
    if demand is None or demand.requested <= demand.limit:
        return Failure(ErrorKind.RATE_LIMIT, transient=True)
    if demand.is_for_output:
        return Failure(ErrorKind.INVALID_REQUEST)
    sentence = f"The request is larger than the provider's rate limit of {demand.limit:,} tokens."
    return Failure(ErrorKind.CONTEXT_OVERFLOW, sentence=sentence, token_limit=demand.limit)


def _implied_demand(report: Report, request_bytes: int) -> Demand | None:
    """For providers that name their limit, but not the size of the request."""
    for violation in report.violations:
        quota, limit = str(violation.get("quotaId")), _whole(violation.get("quotaValue"))
        if "InputTokens" in quota and limit:
            return Demand(limit, request_bytes // BYTES_PER_TOKEN)
    # Cached tokens may not count here, so the proof is a refusal with nothing used yet.
    for header in _ALLOWANCE_HEADERS if report.says(_ABOUT_TOKENS) else ():
        limit = _whole(report.headers.get(header.format("limit")))
        if limit and limit == _whole(report.headers.get(header.format("remaining"))):
            return Demand(limit, limit + 1)
    return None


def _by_status(status: int) -> Failure:
    if status in (401, 403, 407):
        return Failure(ErrorKind.AUTH)
    if status == 408:
        return Failure(ErrorKind.TIMEOUT, transient=True)
    if status == 409 or (status >= 500 and status != 501):
        return Failure(ErrorKind.UNAVAILABLE, transient=True)
    return Failure(ErrorKind.UNAVAILABLE if status in (424, 499) else ErrorKind.INVALID_REQUEST)


def _quota_is_spent(report: Report, *, throttled: bool) -> bool:
    if report.status == 402 or report.has(QUOTA_CODES) or report.says(_NO_CREDIT):
        return True
    return throttled and (
        any("PerDay" in str(violation.get("quotaId")) for violation in report.violations)
        or report.says(_NO_ALLOWANCE)
        or (report.has({"throttlingexception"}) and "per day" in report.wording)
    )


def _whole(value: object) -> int:
    return int(str(value)) if re.fullmatch("[0-9]{1,9}", str(value)) else 0
