"""Reads an error's codes, status, message and hints, whichever vendor's shape it has."""

import math
import re
import time
from collections.abc import Iterator, Mapping
from email.utils import mktime_tz, parsedate_tz
from typing import Any

from workers.providers import wire_json
from workers.providers.capture import HIDDEN
from workers.providers.wire_json import Json, dig

# Only this much of a message is searched or quoted. The rest is an echo of the request or a trace.
READ_LENGTH = 10_000
# Gateways wrap the errors of the servers behind them.
MAX_WRAPPINGS = 6

# An error inside a stream has no status of its own. These are the ones that its code stands for.
_CODES_BY_STATUS = {
    400: "invalid_request_error invalid_request invalid_prompt invalid_argument not_found_error "
    "data_residency_mismatch validationexception resourcenotfoundexception model_not_found "
    "previous_response_not_found invalid_stream_id failed_precondition not_found "
    "resource_not_found badrequesterror",
    401: "authentication_error permission_error invalid_api_key api_key_invalid unauthenticated "
    "permission_denied accessdeniedexception expiredtokenexception unrecognizedclientexception",
    408: "timeout_error vector_store_timeout modeltimeoutexception deadline_exceeded "
    "request_timeout",
    424: "modelerrorexception",
    429: "rate_limit_error rate_limit_exceeded ramp_limit_exceeded slow_down throttlingexception "
    "resource_exhausted too_many_requests ratelimitreached",
    503: "overloaded_error api_error server_error server_is_overloaded internalserverexception "
    "modelstreamerrorexception serviceunavailableexception modelnotreadyexception "
    "server_overloaded flex_unavailable internal_error connection_failed",
}
STATUS_OF = {code: status for status, codes in _CODES_BY_STATUS.items() for code in codes.split()}

_BAD_REQUEST_CODE = re.compile(r"^(invalid|unsupported|missing)_|unknown_parameter|image")
_NOT_A_SENTENCE = re.compile(r"^[<{]|<(!doctype|html|head|body)\b|[\x00-\x08\ufffd]", re.I)
# Servers echo a key in part, which the search for whole secrets would miss.
_PART_OF_A_KEY = re.compile(r"\bsk-[\w*-]{6,}|(?<![\w*-])[\w-]*+\*{3}[\w*-]*")


class Report:
    def __init__(self, body: Any, status: int | None, headers: Mapping[str, str]) -> None:
        if isinstance(body, list) and body:
            body = body[0]
        outer: Json = body if isinstance(body, dict) else {"message": body}
        nested = outer.get("error")
        self.error = error = nested if isinstance(nested, dict) else outer
        wrapped = error.get("headers") or outer.get("headers")
        self.headers = {
            name.lower(): str(value)
            for name, value in {**headers, **(wrapped if isinstance(wrapped, dict) else {})}.items()
        }
        self.details = _tables(error.get("details"))
        self.violations = [
            each for detail in self.details for each in _tables(detail.get("violations"))
        ]
        self.message = str(error.get("message") or nested or outer.get("detail") or body or "")
        if upstream := dig(error, "metadata", "raw"):
            self.message += f" ({upstream})"
        self.wording = self.message[:READ_LENGTH].lower()
        self.quote = _quotable(_sentence(outer, MAX_WRAPPINGS))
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
        implied += [400 for code in self.codes if _BAD_REQUEST_CODE.search(code)]
        # With nothing to go by, an error in mid-stream is taken for the server's own.
        self.status = status or next(iter(stated + implied), 500)

    def has(self, codes: set[str]) -> bool:
        return not codes.isdisjoint(self.codes)

    def says(self, wording: re.Pattern[str]) -> bool:
        return wording.search(self.wording) is not None

    def retry_after(self) -> float | None:
        return next((wait for wait in self._waits() if 0 < wait < math.inf), None)

    def _waits(self) -> Iterator[float]:
        """The waits that the server names, in seconds, the most exact first."""
        for name in ("retry-after-ms", "x-amz-retry-after"):
            yield _number(self.headers.get(name, "")) / 1000
        after = self.headers.get("retry-after", "")
        yield _number(after)
        if (date := parsedate_tz(after)) and 1970 <= date[0] <= 9999:
            yield mktime_tz(date) - time.time()
        for detail in self.details:
            yield _number(str(detail.get("retryDelay", "")).removesuffix("s"))


def _sentence(value: Any, depth: int) -> str:
    """The innermost message, which is that of the server that refused."""
    if depth < 0:
        return ""
    match value:
        case str() if value.lstrip().startswith(("{", "[{")):
            return _sentence(wire_json.loose(value.encode(errors="replace")), depth - 1)
        case str():
            return value
        case [first, *_]:
            return _sentence(first, depth - 1)
        case {"loc": list(place), "msg": str(problem)}:
            return f"{'.'.join(map(str, place))}: {problem}"
        case dict():
            inner = [dig(value, "metadata", "raw")]
            inner += map(value.get, ("message", "Message", "error", "detail"))
            return next(filter(None, (_sentence(each, depth - 1) for each in inner)), "")
        case _:
            return ""


def _quotable(text: str) -> str:
    paragraph = " ".join(text[:READ_LENGTH].strip().partition("\n\n")[0].split())
    return "" if _NOT_A_SENTENCE.search(paragraph) else _PART_OF_A_KEY.sub(HIDDEN, paragraph)


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return 0


def _tables(value: Any) -> list[Json]:
    items = value if isinstance(value, list) else [value]
    return [item for item in items if isinstance(item, dict)]
