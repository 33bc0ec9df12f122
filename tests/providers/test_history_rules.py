"""Histories that a vendor would reject in every later request."""

import pytest
from msgspec.structs import replace

from sessions_app.config.schema import Variant
from sessions_app.vocabulary import PartType
from tests.providers.caller import answered, target
from workers.lab import Rules, call, reasoning, reply
from workers.providers.request import AssistantMessage, Called, Said, SystemNote, UserMessage

LS, PWD = call("shell", command="ls"), call("shell", command="pwd")
CALLED = Called("call_1", "shell", {"command": "ls"}, "a.txt")
claude_protocols = pytest.mark.parametrize("protocol", ["anthropic", "bedrock"])


def go_on(lab, caller, to, first, *then, **options):
    """The request that follows the reply `first`, which the lab must have accepted."""
    lab.script("", first, reply("Done."))
    history = ["Go", answered(caller.send(to, "Go"), to), *then]
    got = caller.send(to, *history, **options)
    assert got.failure is None, got.failure.cause
    return lab.requests[-1]


@pytest.mark.parametrize("words", [UserMessage("Do this instead."), SystemNote("Hurry.")])
def test_gemini_gets_words_apart_from_results(lab, caller, words):
    seen = go_on(lab, caller, target(lab.provider("gemini"), "gemini-3.8-flash"), reply(LS), words)
    shapes = [(len(each.results), len(each.texts)) for each in seen.messages[-2:]]
    assert shapes == [(1, 0), (0, 1)]


@claude_protocols
def test_claudes_blocks_go_back_in_the_order_received(lab, caller, protocol):
    first = reply(reasoning("One."), LS, reasoning("Two."), PWD, "Both are running.")
    seen = go_on(lab, caller, target(lab.provider(protocol), "claude-opus-5-5"), first)
    kinds = [
        block.get("type") or next(iter(block)) for block in seen.body["messages"][1]["content"]
    ]
    assert kinds in (
        ["thinking", "tool_use", "thinking", "tool_use", "text"],
        ["reasoningContent", "toolUse", "reasoningContent", "toolUse", "text"],
    )


@claude_protocols
def test_a_reply_that_was_cut_while_thinking_goes_back_without_that(lab, caller, protocol):
    first = reply(reasoning("One."), LS, reasoning("Two."), finish="length")
    seen = go_on(lab, caller, target(lab.provider(protocol), "claude-opus-5-5"), first)
    assert seen.messages[1].reasoning == ["One."]


def test_geminis_parts_go_back_in_the_order_received(lab, caller):
    seen = go_on(lab, caller, target(lab.provider("gemini")), reply(LS, "Listing."))
    assert [next(iter(part)) for part in seen.body["contents"][1]["parts"]] == [
        "functionCall",
        "text",
    ]


def test_another_models_calls_go_after_its_text(lab, caller):
    foreign = AssistantMessage([CALLED, Said(PartType.TEXT, "Listing.")], "elsewhere")
    caller.send(target(lab.provider("bedrock"), "meta.llama4"), "Go", foreign)
    assert "toolUse" in lab.requests[-1].body["messages"][1]["content"][-1]


@pytest.mark.parametrize("model", ["deepseek-v4", "an-alias"])
def test_a_final_answer_keeps_its_reasoning_content(lab, caller, model):
    first = reply(reasoning("Easy."), "Four.")
    seen = go_on(lab, caller, target(lab.provider(), model), first, "And?")
    assert seen.messages[1].reasoning == ["Easy."]


@pytest.mark.parametrize("model", ["deepseek-v4", "kimi-k2.5"])
def test_these_models_can_take_over_from_one_that_did_not_reason(lab, caller, model):
    history = [AssistantMessage([CALLED]), AssistantMessage([Said(PartType.TEXT, "Done.")])]
    assert caller.send(target(lab.provider(), model), "Go", *history, "More").failure is None


def test_bedrock_gets_no_empty_key_in_a_calls_input(lab, caller):
    odd = replace(CALLED, input={"": 1, "edits": [{"": "", "old": "a"}]})
    assert caller.send(lab.provider("bedrock"), "Go", AssistantMessage([odd])).failure is None
    assert lab.requests[-1].calls[0].input == {"edits": [{"old": "a"}]}


@claude_protocols
def test_a_thinking_budget_waits_while_a_turn_that_began_without_it_goes_on(lab, caller, protocol):
    budget = {"thinking": {"type": "enabled", "budget_tokens": 2000}}
    body = budget if protocol == "anthropic" else {"additionalModelRequestFields": budget}
    for settings in ({}, {"body": body}):
        to = target(lab.provider(protocol, **settings), "claude-haiku-4-5")
        got = caller.send(to, "Go", AssistantMessage([CALLED]))
        assert (got.failure, got.exchange.fallbacks) == (None, ["thinking_off_until_next_prompt"])
        done = AssistantMessage([Said(PartType.TEXT, "Done.")])
        caller.send(to, "Go", AssistantMessage([CALLED]), done, "More")
        assert b"budget_tokens" in lab.requests[-1].raw_body


def test_thinking_is_dropped_when_a_variant_changes_the_tools_that_it_signed(lab, caller):
    search = Variant(body={"tools": [{"type": "web_search_20260209", "name": "web_search"}]})
    provider = lab.provider("anthropic", rules=Rules(prefix_binding=True), variants={"web": search})
    to = target(provider, "claude-opus-5-5")
    lab.script("", reply(reasoning("Hm."), "Hello."))
    history = ["Go", answered(caller.send(to, "Go"), to), "Search"]
    assert caller.send(replace(to, variant="web"), *history).failure is None
