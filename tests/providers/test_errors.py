"""Errors that the recordings do not hold."""

import json
import time
from email.utils import formatdate

import pytest
from msgspec.structs import replace

from workers.lab import http_error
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
        (None, {"code": "cyber_policy"}, {}, "safety", False),
        (400, {"code": "data_inspection_failed"}, {}, "safety", False),
        (
            400,
            {"message": "Flagged as potentially violating our usage policy"},
            {},
            "safety",
            False,
        ),
        (None, {"code": "usage_limit_exceeded"}, {}, "quota", False),
        (429, {"code": "organization_usage_limit_exceeded"}, {}, "quota", False),
        (400, {"type": "budget_exceeded"}, {}, "quota", False),
        (429, {"code": "1113", "message": "Insufficient balance"}, {}, "quota", False),
        (None, {"code": "resource_not_found"}, {}, "invalid_request", False),
        (None, {"code": "invalid_encrypted_content"}, {}, "invalid_request", False),
        (None, {"code": "unsupported_parameter"}, {}, "invalid_request", False),
        (None, {"code": "request_timeout"}, {}, "timeout", True),
        (None, {"code": "too_many_requests"}, {}, "rate_limit", True),
        (None, {"code": "max_output_tokens"}, {}, "limit", False),
        (501, {}, {}, "invalid_request", False),
        (500, {"message": "tools param requires --jinja flag"}, {}, "invalid_request", False),
        (400, {"code": "tool_use_failed"}, {}, "empty", True),
        (500, {"message": "error parsing tool call: raw='{'"}, {}, "empty", True),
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


MISSING = "The model 'lama' was not found. Did you mean 'llama'?"


@pytest.mark.parametrize(
    ("body", "quote"),
    [
        ({"error": {"message": MISSING}}, MISSING),
        ({"error": MISSING}, MISSING),
        ({"detail": MISSING}, MISSING),
        ({"Message": MISSING}, MISSING),
        (f" {MISSING}\n\nTraceback: ...", MISSING),
        ({"error": {"message": json.dumps({"error": {"message": MISSING}})}}, MISSING),
        ({"error": {"message": "Provider returned error", "metadata": {"raw": MISSING}}}, MISSING),
        ({"detail": [{"loc": ["body", "n"], "msg": "Field required"}]}, "body.n: Field required"),
        ({"message": "Bad key: sk-proj-ab****cd. See docs."}, "Bad key: [redacted]. See docs."),
        ({"message": "No tag <think> allowed"}, "No tag <think> allowed"),
        ("<!DOCTYPE html><title>Not found</title>", ""),
        ({"error": {"message": "Upstream said: <html><body>502</body></html>"}}, ""),
        ("\x1f\ufffd\x08\x00", ""),
        ('{"error": {"mess', ""),
        ({"error": {"code": 404}}, ""),
    ],
)
def test_the_providers_own_sentence_is_quoted(body, quote):
    assert classify(body, 404).quote == quote


def test_a_quote_is_short_and_never_holds_the_key(lab, caller, monkeypatch):
    monkeypatch.setenv("GATEWAY_KEY", key := "a-key-to-hide")
    provider = replace(lab.provider(), api_key_env="GATEWAY_KEY")
    lab.script("", http_error(404, f"No model for {key}. " + "More. " * 1000))
    quote = caller.send(provider, "Go").failure.quote
    assert quote.startswith("No model for [redacted].")
    assert len(quote) <= 300


@pytest.mark.parametrize(
    ("status", "message", "kind"),
    [
        (400, "You have reached your specified API usage limits.", "quota"),
        (503, "Too many tokens in queue, try again later", "unavailable"),
    ],
)
def test_a_limit_of_the_account_or_the_server_is_none_of_the_request(status, message, kind):
    assert classify({"error": {"message": message}}, status).kind == kind
