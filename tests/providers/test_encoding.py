"""What a request's body holds, beyond being valid."""

import json
import re
from itertools import pairwise

import pytest

from sessions_app.config.schema import Provider
from sessions_app.vocabulary import PartType
from tests.providers.caller import answered, request, target
from tests.providers.streams import candidate, chunk, item, sse, terminal
from tests.providers.support import PROTOCOLS, read
from workers.providers.client import encode
from workers.providers.request import AssistantMessage, Called, SystemNote

CALLED = AssistantMessage([Called("call_1", "shell", {"command": "ls"}, "a.txt")])


def to(protocol, model="simulated", **settings):
    return target(Provider(protocol=protocol, **settings), model)


def body(*arguments, **options):
    return json.loads(encode(request(*arguments, **options)).body)


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_growing_history_keeps_its_bytes(protocol):
    where = to(protocol, prompt_caching=False, body={"metadata": {"a": "b"}})
    history = ["Go", CALLED, CALLED, SystemNote("Hurry."), CALLED]
    bodies = [encode(request(where, *history[:size])).body for size in (1, 2, 4, 5)]
    for shorter, longer in pairwise(bodies):
        assert longer.startswith(shorter.removesuffix(b"]}"))


@pytest.mark.parametrize(
    ("where", "mark", "times"),
    [
        (to("anthropic"), b"cache_control", 3),
        (to("anthropic", prompt_caching=False), b"cache_control", 0),
        (to("bedrock", "us.anthropic.claude-sonnet-4-5-20250929-v1:0"), b"cachePoint", 3),
        (to("bedrock", "anthropic.claude-v2"), b"cachePoint", 0),
        (to("bedrock", "meta.llama3"), b"cachePoint", 0),
        (to("openai-responses", "gpt-5"), b"prompt_cache_key", 1),
        (to("openai-chat", "mistral-large"), b"prompt_cache_key", 0),
    ],
)
def test_caching_is_asked_for_where_it_is_taken(where, mark, times):
    asked = request(where, "Go", CALLED, CALLED, CALLED, conversation="s1")
    assert encode(asked).body.count(mark) == times


@pytest.mark.parametrize(
    ("where", "native"),
    [
        (to("anthropic", "claude-opus-4-8"), True),
        (to("anthropic", "claude-fable-5"), True),
        (to("anthropic", "claude-haiku-5-5"), True),
        (to("anthropic", "claude-opus-4-20250514"), False),
        (to("anthropic", "claude-sonnet-5"), False),
        (to("anthropic", system_messages=True), True),
        (to("openai-chat", "gpt-5"), True),
        (to("openai-chat", "qwen3"), False),
    ],
)
def test_a_note_is_native_where_the_model_takes_it_and_a_fallback_is_recorded(where, native):
    encoded = encode(request(where, "Go", CALLED, SystemNote("Hurry.")))
    assert json.loads(encoded.body)["messages"][-1]["role"] == ("system" if native else "user")
    assert ("system_note_as_user_text" not in encoded.fallbacks) == native


def test_the_token_limit_leaves_room_for_a_thinking_budget_unless_it_is_set():
    thinking = {"thinking": {"type": "enabled", "budget_tokens": 40_000}}
    assert body(to("anthropic", body=thinking))["max_tokens"] > 40_000
    assert body(to("anthropic", body={"max_tokens": 9}))["max_tokens"] == 9


def test_a_hosted_tool_in_the_options_joins_ours():
    tools = body(to("openai-responses", body={"tools": [{"type": "web_search"}]}))["tools"]
    assert [tool["type"] for tool in tools] == ["function", "web_search"]


def test_a_foreign_id_suits_the_strictest_server():
    messages = body(to("openai-chat", "mistral-large"), "Go", CALLED, "And?")["messages"]
    assert [each["role"] for each in messages[2:]] == ["assistant", "tool", "assistant", "user"]
    assert re.fullmatch("[a-zA-Z0-9]{9}", messages[3]["tool_call_id"])


def test_a_gemini_signature_returns_on_the_part_that_carried_it():
    last = candidate({"text": "", "thoughtSignature": "sig"}, finishReason="STOP")
    where, got = to("gemini"), read("gemini", sse(candidate({"text": "Hi"}), last))
    parts = body(where, "Go", answered(got, where), "More")["contents"][1]["parts"]
    assert parts == [{"text": "Hi", "thoughtSignature": "sig"}]


def test_a_continuation_token_goes_back_until_someone_speaks():
    paused = candidate({"text": "Half"}, finishReason="CONTINUATION", continuationToken="t")
    where = to("gemini")
    history = ["Go", answered(read("gemini", sse(paused)), where)]
    assert body(where, *history) == {**body(where, "Go"), "continuationToken": "t"}
    assert "continuationToken" not in body(where, *history, "Stop that.")


def test_reasoning_that_overlapped_its_message_is_sent_ahead_of_it():
    message = item("done", 0, type="message", phase="final_answer", content=[{"text": "Hi"}])
    thought = item("done", 1, type="reasoning", encrypted_content="secret")
    where = to("openai-responses")
    got = read(
        "openai-responses", sse(message, thought, *terminal("openai-responses", "completed"))
    )
    assert [part.type for part in got.parts] == [PartType.TEXT, PartType.REASONING]
    _, first, second, _ = body(where, "Go", answered(got, where), "More")["input"]
    assert first == {"type": "reasoning", "summary": [], "encrypted_content": "secret"}
    assert second["phase"] == "final_answer"


def test_streamed_reasoning_details_go_back_whole():
    pieces = [{"text": "Let "}, {"text": "me."}, {"signature": "sig"}]
    deltas = [chunk(reasoning_details=[{"type": "reasoning.text", **each}]) for each in pieces]
    where, got = to("openai-chat"), read("openai-chat", sse(*deltas, chunk("stop", content="Hi")))
    details = body(where, "Go", answered(got, where), "More")["messages"][2]["reasoning_details"]
    assert details == [{"type": "reasoning.text", "text": "Let me.", "signature": "sig"}]
