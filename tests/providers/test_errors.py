"""Errors that the recordings do not hold."""

import time
from email.utils import formatdate

import pytest

from workers.providers.errors import classify

THROTTLE = {"x-amzn-ErrorType": "ThrottlingException:x"}
PER_DAY = [{"violations": [{"quotaId": "RequestsPerDay"}]}, {"retryDelay": "3s"}]
SPEND = {"error_code": "enforced_spend_limit_reached"}


@pytest.mark.parametrize(
    ("status", "error", "headers", "kind", "transient"),
    [
        (429, {"type": "rate_limit_error", "details": SPEND}, {}, "quota", False),
        (400, {"message": "Your credit balance is too low"}, {}, "quota", False),
        (429, {"details": PER_DAY}, {}, "quota", False),
        (429, {"message": "Quota exceeded, limit: 0, model: x"}, {}, "quota", False),
        (429, {"message": "Too many tokens per day"}, THROTTLE, "quota", False),
        (429, {"message": "Too many tokens: reduce the length"}, THROTTLE, "rate_limit", True),
        (413, {}, {}, "context_overflow", False),
        (424, {}, {}, "unavailable", False),
        (529, {}, {}, "unavailable", True),
        (500, {}, {"x-should-retry": "false"}, "unavailable", False),
        (400, {}, {"x-should-retry": "true"}, "invalid_request", True),
        (307, {}, {}, "invalid_request", False),
        (None, {"code": "context_length_exceeded"}, {}, "context_overflow", False),
        (None, {"code": "bio_policy"}, {}, "safety", False),
        (None, {"code": "invalid_image_url"}, {}, "invalid_request", False),
        (None, {"code": "validationException"}, {}, "invalid_request", False),
        (None, {"code": "slow_down", "type": "invalid_request_error"}, {}, "rate_limit", True),
        (None, {"code": "server_error", "type": "invalid_request_error"}, {}, "unavailable", True),
    ],
)
def test_an_error_is_judged_by_its_content(status, error, headers, kind, transient):
    for body in ({"error": error}, [{"error": error}], error):
        failure = classify(body, status, headers)
        assert (failure.kind, failure.transient) == (kind, transient)


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"Retry-After": "1.5"}, 1.5),
        ({"retry-after": "9", "retry-after-ms": "250"}, 0.25),
        ({"x-amz-retry-after": "1500"}, 1.5),
        *[({"retry-after": junk}, None) for junk in ("nan", "inf", "-3", "soon")],
    ],
)
def test_a_hint_is_read_in_its_own_unit(headers, seconds):
    assert classify("", 429, headers).retry_after == seconds


def test_a_hint_may_be_a_date():
    headers = {"retry-after": formatdate(time.time() + 3600, usegmt=True)}
    assert classify("", 503, headers).retry_after == pytest.approx(3600, abs=60)
