"""What is asked for with only a key set, and what happens when a server refuses it."""

import json

import pytest

from sessions_app.config.schema import Provider
from sessions_app.config.vendors import VENDORS
from sessions_app.vocabulary import PartType
from tests.providers.caller import answered, request, target
from tests.providers.support import text
from workers.lab import Rules, call, http_error, reasoning, reply
from workers.providers.client import encode
from workers.providers.request import SystemNote

OPUS = "claude-opus-5-5"
PROFILE = "arn:aws:bedrock:us-east-1:1:application-inference-profile/a1b2c3"
OFFERED = [(vendor.protocol, model) for vendor in VENDORS for model in vendor.models]
ALSO_CURRENT = [
    ("anthropic", "claude-haiku-4-5"),
    ("anthropic", "claude-sonnet-4-6"),
    ("anthropic", "claude-mythos-preview"),
    ("bedrock", "us.anthropic.claude-sonnet-4-5-20250929-v1:0"),
    ("gemini", "gemini-flash-latest"),
    ("openai-responses", "o3"),
]
claude_protocols = pytest.mark.parametrize("protocol", ["anthropic", "bedrock"])


def body(protocol, model, settings=None, **options):
    to = target(Provider(protocol=protocol, body=settings or {}), model)
    return json.loads(encode(request(to, "Go", **options)).body)


def limit_of(sent):
    return sent.get("max_tokens") or sent["inferenceConfig"]["maxTokens"]


def insist(caller, to, *messages, **options):
    """Asks as the gate does. Gives the last reply, and what was refused on the way."""
    refused = []
    while True:
        got = caller.send(to, *messages, refused=frozenset(refused), conversation="s", **options)
        if not got.failure or not got.failure.refused_option:
            return got, refused
        assert got.failure.refused_option not in refused
        refused.append(got.failure.refused_option)


@pytest.mark.parametrize(("protocol", "model"), OFFERED + ALSO_CURRENT)
def test_reasoning_is_visible_in_every_step_and_the_prefix_stays(lab, caller, protocol, model):
    to, history = target(lab.provider(protocol, rules=Rules(prefix_binding=True)), model), ["Go"]
    lab.script("", reply(reasoning("Let me look."), call("shell", command="ls")))
    for _ in range(3):
        got = caller.send(to, *history, conversation="s")
        assert (text(got, PartType.REASONING), got.exchange.fallbacks) == ("Let me look.", [])
        history.append(answered(got, to))
    growing = {"messages": None, "input": None, "contents": None}
    assert all(seen.body | growing == lab.requests[0].body | growing for seen in lab.requests)
    marks = (b"cache_control", b"cachePoint", b"prompt_cache_key")
    assert protocol == "gemini" or any(mark in lab.requests[-1].raw_body for mark in marks)


@claude_protocols
def test_claude_streams_a_calls_input_as_it_is_written(lab, caller, protocol):
    lab.script("", reply(call("shell", command="a long command")))
    got = caller.send(target(lab.provider(protocol), OPUS), "Go")
    piece = b"partial_json" if protocol == "anthropic" else b'"toolUse":{"input"'
    assert got.exchange.response_head.count(piece) == 4


@claude_protocols
@pytest.mark.parametrize(
    ("model", "limit"),
    [
        ("claude-sonnet-5-6", 128_000),
        ("claude-mythos-preview", 128_000),
        (PROFILE, 128_000),
        ("claude-haiku-4-5-20251001", 64_000),
        ("claude-opus-4-1", 32_000),
        ("claude-3-5-haiku-latest", 8192),
    ],
)
def test_the_output_limit_is_the_models_own(protocol, model, limit):
    assert limit_of(body(protocol, model)) == limit


@claude_protocols
@pytest.mark.parametrize("left", [100_000, 20_000, 1500])
def test_the_output_limit_fits_in_what_is_left_of_the_window(lab, caller, protocol, left):
    provider = lab.provider(protocol, rules=Rules(context_window=120_000, reserves_output=True))
    prompt = "word" * (120_000 - left - 200)
    got = caller.send(target(provider, "claude-haiku-4-5"), prompt, tokens_left=left)
    assert got.failure is None, got.failure.cause


def test_the_output_limit_seldom_changes_as_the_window_fills():
    sent = (body("anthropic", OPUS, tokens_left=left) for left in range(40_000, 80_000, 500))
    assert len(set(map(limit_of, sent))) <= 6


@claude_protocols
def test_a_refused_output_limit_becomes_the_one_that_the_server_names(lab, caller, protocol):
    to = target(lab.provider(protocol, rules=Rules(output_limit=20_000)), OPUS)
    got, refused = insist(caller, to, "Go")
    assert (got.failure, limit_of(lab.requests[-1].body)) == (None, 20_000)
    assert (refused, got.exchange.fallbacks) == (["output_over_20000"], ["no_output_over_20000"])


def test_with_an_unknown_window_the_limit_gives_way_until_the_prompt_is_the_cause(lab, caller):
    to = target(lab.provider("anthropic", rules=Rules(context_window=40_000, reserves_output=True)))
    assert insist(caller, to, "word" * 20_000)[0].failure is None
    got, _ = insist(caller, to, "word" * 39_000)
    assert got.failure.kind == "context_overflow"
    assert limit_of(lab.requests[-1].body) >= 8000


@pytest.mark.parametrize(
    ("protocol", "model", "field", "name"),
    [
        ("anthropic", OPUS, "thinking", "thinking"),
        ("anthropic", OPUS, "display", "thinking_display"),
        ("anthropic", OPUS, "eager_input_streaming", "eager_tool_input"),
        ("anthropic", "kimi-k2.5", "cache_control", "prompt_caching"),
        ("bedrock", OPUS, "anthropic_beta", "eager_tool_input"),
        ("bedrock", PROFILE, "thinking", "thinking"),
        ("bedrock", PROFILE, "cachePoint", "prompt_caching"),
        ("gemini", "gemini-3.8-flash", "thinkingConfig", "thought_summaries"),
        ("openai-chat", "qwen3", "stream_options", "stream_usage"),
        ("openai-chat", "qwen3", "reasoning_content", "reasoning_content"),
        ("openai-chat", "gpt-5", "prompt_cache_key", "prompt_caching"),
        ("openai-responses", "gpt-5", "include", "encrypted_reasoning"),
    ],
)
def test_a_default_that_is_refused_is_dropped_and_listed(lab, caller, protocol, model, field, name):
    to = target(lab.provider(protocol, rules=Rules(unknown_fields=(field,))), model)
    lab.script(
        "", reply(reasoning("Hm."), "Hello.") if field == "reasoning_content" else reply("Hi")
    )
    first, _ = insist(caller, to, "Go")
    got, refused = insist(caller, to, "Go", answered(first, to), "More")
    assert (got.failure, refused, got.exchange.fallbacks) == (None, [name], [f"no_{name}"])


@pytest.mark.parametrize(
    ("protocol", "model", "status", "message", "name"),
    [
        (
            "openai-responses",
            "o3",
            400,
            "Verify to generate reasoning summaries.",
            "reasoning_summary",
        ),
        ("openai-responses", "o3", 400, "Unsupported value: 'reasoning.effort'", ""),
        ("anthropic", OPUS, 400, "adaptive thinking is not supported on this model", "thinking"),
        ("anthropic", OPUS, 400, "messages.1: role 'system' is not supported", "system_messages"),
        ("anthropic", OPUS, 400, "messages.1.content.0: Invalid `signature` in `thinking`", ""),
        ("anthropic", OPUS, 400, "prompt is too long: 210000 tokens > 200000 maximum", ""),
        ("anthropic", OPUS, 429, "Reduce max_tokens, or try again later.", ""),
        ("anthropic", "glm", 400, "The range of max_tokens is [1, 8192]", "output_over_8192"),
        ("anthropic", "glm", 400, "max_tokens is too large as of 2026-10-21", "output_over_32000"),
        ("bedrock", OPUS, 400, "invalid beta flag", "eager_tool_input"),
        ("bedrock", OPUS, 403, "Your request did not allow prompt caching.", "prompt_caching"),
        ("gemini", "gemini-3", 400, "Thinking is not supported here.", "thought_summaries"),
        ("gemini", "gemini-3", 400, "Function call is missing a thought_signature.", ""),
    ],
)
def test_servers_words_are_matched_to_the_default(
    lab, caller, protocol, model, status, message, name
):
    lab.script("", http_error(status, message))
    got = caller.send(target(lab.provider(protocol), model), "Go", SystemNote("Hurry."))
    assert got.failure.refused_option == name


@pytest.mark.parametrize(
    ("field", "settings"),
    [
        ("thinking", {"body": {"thinking": {"type": "adaptive"}}}),
        ("max_tokens", {"body": {"max_tokens": 9000}}),
        ("cache_control", {"prompt_caching": True}),
    ],
)
def test_what_the_settings_ask_for_is_never_dropped(lab, caller, field, settings):
    provider = lab.provider("anthropic", rules=Rules(unknown_fields=(field,)), **settings)
    got, _ = insist(caller, target(provider, OPUS), "Go")
    assert (got.failure.kind, field in got.failure.cause) == ("invalid_request", True)


@pytest.mark.parametrize(
    ("model", "settings", "thinking"),
    [
        (OPUS, {"thinking": {"type": "disabled"}}, {"type": "disabled"}),
        (OPUS, {"thinking": {"type": "adaptive"}}, {"type": "adaptive", "display": "summarized"}),
        ("claude-haiku-4-5", {"temperature": 0}, None),
        ("claude-haiku-4-5", {"max_tokens": 1000}, None),
        ("claude-haiku-4-5", {"max_tokens": 4096}, {"type": "enabled", "budget_tokens": 2048}),
        ("claude-3-5-haiku-latest", {}, None),
        ("smollm2", {}, None),
    ],
)
def test_thinking_gives_way_to_the_settings_and_the_model(model, settings, thinking):
    assert body("anthropic", model, settings).get("thinking") == thinking


@pytest.mark.parametrize("model", ["gpt-4.1", "gpt-5-chat-latest", "gpt-oss-20b"])
def test_no_summary_is_asked_of_a_model_that_has_none(model):
    assert "reasoning" not in body("openai-responses", model)
