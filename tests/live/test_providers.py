"""The three protocols that llama-server speaks, against a real model."""

import pytest

from tests.providers.caller import Caller, answered, target
from tests.providers.support import text
from workers.providers.request import AssistantMessage, Called, SystemNote

pytestmark = pytest.mark.live


@pytest.fixture
def caller():
    with Caller() as running:
        yield running


@pytest.fixture
def model(live_provider, live_model):
    """Makes a target whose replies have at most so many tokens."""
    return lambda tokens: target(live_provider(tokens), live_model)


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
