"""The three protocols that llama-server speaks, against a real model."""

import os

import pytest

from sessions_app.config.schema import Provider
from tests.providers.caller import Caller, answered, target
from tests.providers.support import text
from workers.providers.request import AssistantMessage, Called, SystemNote

pytestmark = pytest.mark.live

LIMITS = {
    "anthropic": "max_tokens",
    "openai-chat": "max_tokens",
    "openai-responses": "max_output_tokens",
}


@pytest.fixture
def caller():
    with Caller() as running:
        yield running


@pytest.fixture(params=LIMITS)
def model(request):
    """Makes a target whose replies have at most so many tokens."""
    url = os.environ.get("TURNWATCH_TEST_URL")
    if not url:
        pytest.fail("Name the server, as in: make test-live URL=http://127.0.0.1:8080")
    root, protocol = url.rstrip("/").removesuffix("/v1"), request.param

    def limited(tokens):
        body = {LIMITS[protocol]: tokens, "temperature": 0}
        base_url = root if protocol == "anthropic" else f"{root}/v1"
        provider = Provider(protocol=protocol, base_url=base_url, body=body)
        return target(provider, os.environ.get("TURNWATCH_TEST_MODEL") or "local")

    return limited


def test_a_conversation_goes_on_with_text_and_usage(caller, model):
    to, history = model(60), ["What is the capital of France?"]
    first = caller.send(to, *history, tools=())
    assert first.failure is None
    assert "Paris" in text(first)
    second = caller.send(to, *history, answered(first, to), "And of Italy?", tools=())
    assert "Rome" in text(second)
    assert second.context_tokens > first.context_tokens > first.usage.output > 0


def test_the_token_limit_is_kept(caller, model):
    got = caller.send(model(16), "Write a long story about a lighthouse.", tools=())
    assert (got.failure, got.usage.output) == (None, 16)
    assert got.ending == "length"


def test_a_history_with_calls_and_a_note_is_accepted(caller, model):
    calls = [Called("a", "shell", {"command": "ls"}, "a.txt"), Called("a", "shell", None, "Cut.")]
    got = caller.send(
        model(30), "List the files.", AssistantMessage(calls), SystemNote("Be quick.")
    )
    assert got.failure is None
    assert got.parts


def test_a_prompt_beyond_the_window_is_an_overflow(caller, model):
    got = caller.send(model(16), "word " * 150_000, tools=())
    assert got.failure.kind == "context_overflow"
