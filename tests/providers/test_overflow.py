"""The many ways in which servers say that a request is too large."""

import pytest

from tests.providers.streams import sse
from tests.providers.support import read
from workers.providers.errors import classify

WORDINGS = {
    "prompt is too long: 213462 tokens > 200000 maximum": 200_000,
    "input length and `max_tokens` exceed context limit: 188240 + 21333 > 200000": 200_000,
    "This model's maximum context length is 8192 tokens. However, you requested 9000 tokens": 8192,
    "Input tokens exceed the configured limit of 272,000 tokens. Yours are 300,001.": 272_000,
    "The input token count (1196265) exceeds the maximum number of tokens allowed (65536)": 65_536,
    "the input token count is 135538 but model only supports up to 131072": 131_072,
    "This model's maximum prompt length is 131072 but the request contains 537812": 131_072,
    "Input length (265330) exceeds model's maximum context length (262144).": 262_144,
    "Input length 9000 exceeds the maximum allowed input length of 8,160 tokens.": 8160,
    "The input (9000 tokens) is longer than the model's context length (8192 tokens).": 8192,
    "request (2009 tokens) exceeds the available context size (512 tokens), try increasing": 512,
    "Input does not fit in context length": None,
    "The input has 359277 tokens, but the context length only supports 262144 tokens.": 262_144,
    "Trying to keep the first 6547 tokens when context overflows. However, the model is "
    "loaded with context length of only 4096 tokens": 4096,
    "Range of input length should be [1, 8192]": 8192,
    "prompt token count of 130000 exceeds the limit of 128000": 128_000,
    "invalid params, context window exceeds limit (2013)": None,
    "Your request exceeded model token limit: 262144 (requested: 291351)": 262_144,
    "Prompt has 32769 tokens, but the configured context size is 32768 tokens": 32_768,
    "Prompt contains 40000 tokens, too large for model with 32768 maximum context length": 32_768,
    "Prompt exceeds max length": None,
    "prompt too long; exceeded max context length by 1119046 tokens": None,
    "Please reduce the length of the messages. Current length is 9000 while limit is 8192": 8192,
    "`inputs` tokens + `max_new_tokens` must be <= 4096. Given: 5000 `inputs` tokens": 4096,
    "too many tokens: the size limit of this model is 4081 tokens": 4081,
    "Too many input tokens. Max input tokens: 8192, request input token count: 9000": 8192,
    "The decoder prompt (length 9000) is longer than the maximum model length of 8192.": 8192,
    "tokens in request more than max tokens allowed": None,
    "Request payload size exceeds the limit: 20971520 bytes.": None,
}
OTHER_COMPLAINTS = [
    "max_tokens: 64000 > 32000, which is the maximum allowed number of output tokens",
    "Range of max_tokens should be [1, 8192]",
    "Invalid 'user': string too long. Expected a string with maximum length 64",
    "Post http://runner/completion: context deadline exceeded",
    "Too many tokens, please wait before trying again.",
    "Token limit exceeded: your rate limit is 6000 tokens per minute",
    "The number of tools exceeds the limit of 128",
]
PER_MINUTE = "for gpt in organization org-1 on tokens per min (TPM): Limit 200000,"
CLAUDE = "This request would exceed your rate limit of 30,000 input tokens per minute."
GEMINI = {
    "message": "You exceeded your current quota.",
    "details": [
        {"violations": [{"quotaId": "InputTokensPerModelPerMinute", "quotaValue": "250000"}]}
    ],
}


def allowance(left):
    name = "anthropic-ratelimit-input-tokens"
    return {f"{name}-limit": "30000", f"{name}-remaining": left}


@pytest.mark.parametrize(("message", "limit"), WORDINGS.items())
def test_an_overflow_is_recognized_with_its_limit_also_inside_a_stream(message, limit):
    error = {"error": {"message": message}}
    streamed = read("openai-chat", b"event: error\n" + sse(error)).failure
    for failure in (classify(error, 400), classify(error, 500), streamed):
        assert (failure.kind, failure.transient) == ("context_overflow", False)
        assert failure.token_limit == limit


@pytest.mark.parametrize("message", OTHER_COMPLAINTS)
def test_another_limit_is_no_overflow(message):
    assert classify({"error": {"message": message}}, 400).kind == "invalid_request"


def test_a_limit_may_be_a_field_of_the_error():
    error = {"type": "exceed_context_size_error", "message": "No room.", "n_ctx": 512}
    assert classify({"error": error}, 400).token_limit == 512


@pytest.mark.parametrize("status", [429, 413, None])
@pytest.mark.parametrize(
    ("message", "kind", "limit"),
    [
        (f"Request too large {PER_MINUTE} Requested 208334.", "context_overflow", 200_000),
        (f"Rate limit reached {PER_MINUTE} Used 190000, Requested 20000.", "rate_limit", None),
        ("on requests per min (RPM): Limit 3, Used 3, Requested 1.", "rate_limit", None),
        ("on output tokens per minute (OTPM): Limit 1000, Requested 2048", "invalid_request", None),
        ("on tokens per min (TPM): Limit 0, Requested 2048", "quota", None),
        ("Extra usage is required for long context requests.", "context_overflow", None),
    ],
)
def test_a_throttle_that_no_wait_can_end_is_not_retried(status, message, kind, limit):
    failure = classify({"error": {"code": "rate_limit_exceeded", "message": message}}, status)
    assert (failure.kind, failure.token_limit) == (kind, limit)
    assert failure.transient == (kind == "rate_limit")


def test_a_request_that_an_untouched_allowance_cannot_hold_is_an_overflow():
    refused = classify({"message": CLAUDE}, 429, allowance("30000"))
    assert (refused.kind, refused.token_limit) == ("context_overflow", 30_000)
    assert "30,000 tokens" in refused.message
    assert classify({"message": CLAUDE}, 429, allowance("2000")).kind == "rate_limit"
    assert classify({"message": "Too many requests"}, 429, allowance("30000")).kind == "rate_limit"


def test_geminis_allowance_is_compared_with_the_size_of_the_request():
    refused = classify({"error": GEMINI}, 429, request_bytes=1_200_000)
    assert (refused.kind, refused.token_limit) == ("context_overflow", 250_000)
    assert classify({"error": GEMINI}, 429, request_bytes=500_000).kind == "rate_limit"
