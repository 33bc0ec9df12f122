import json
import re
from functools import reduce
from operator import getitem

import pytest

from tests.lab.plain import history, post
from tests.support.shared import shared_path
from workers.lab import MODEL, PROTOCOLS, Rules, call, reasoning, reply

GONE = object()
TEXT = {"type": "text", "text": "x"}
CACHED = TEXT | {"cache_control": {"type": "ephemeral"}}
USER, NOTE = {"role": "user", "content": "x"}, {"role": "system", "content": "x"}
ANSWER = {"role": "assistant", "content": "x"}
THINKING = {"type": "thinking", "thinking": "hm", "signature": "x"}
THOUGHT = {"reasoningContent": {"reasoningText": {"text": "hm"}}}
REASONING = {"type": "reasoning", "summary": [], "encrypted_content": "x"}
BUDGET = {"type": "enabled", "budget_tokens": 1024}
DECLARED = "tools.0.functionDeclarations.0"

# Each row spoils a valid request, and gives words of the error. "+N" inserts into a list.
SPOILED = {
    "anthropic": [
        ({"max_tokens": GONE}, "max_tokens"),
        ({"temperature": 1}, "temperature"),
        ({"thinking": {"type": "enabled", "budget_tokens": 2000}}, "budget_tokens"),
        ({"system": [CACHED] * 5}, "cache_control"),
        ({"messages.0": GONE}, "first message"),
        ({"messages.+0": USER}, "alternate"),
        ({"messages.+3": {"role": "assistant", "content": "x"}}, "end with a user"),
        ({"messages.0.content": "\n\n"}, "non-whitespace"),
        ({"messages.0.content": []}, "must not be empty"),
        ({"messages.0.content": "\ud83d"}, "not valid JSON"),
        ({"messages.2.content.0": GONE}, "expected results"),
        ({"messages.2.content.+0": TEXT}, "must come first"),
        ({"messages.2.content.0.content": "", "messages.2.content.0.is_error": True}, "empty"),
        ({"messages.1.content.+1": THINKING}, "final block"),
        ({"max_tokens": 64_001, "model": "claude-haiku-4-5"}, "maximum allowed"),
        ({"thinking": {"type": "adaptive"}, "model": "claude-haiku-4-5"}, "not supported"),
        ({"thinking": BUDGET, "model": "claude-opus-5-5"}, "not supported"),
        ({"thinking": BUDGET}, "must start with a thinking block"),
        ({"messages.1.content.0.input": "ls"}, "an object"),
        ({"messages.1.content.0.extra": 1}, "unknown fields"),
        ({"messages.1.content.0.id": "a.b", "messages.2.content.0.tool_use_id": "a.b"}, "pattern"),
        ({"messages.1.content.+0": THINKING}, "signature"),
        ({"messages.+0": NOTE}, "first message"),
        ({"messages.+2": NOTE}, "expected results"),
        ({"messages.+3": NOTE, "messages.+4": USER}, "system message must"),
        ({"messages.+3": NOTE, "model": "claude-sonnet-4-5"}, "not supported"),
    ],
    "bedrock": [
        ({"toolConfig": GONE}, "toolConfig"),
        ({"toolConfig.tools.0.toolSpec.description": ""}, "description"),
        ({"system.0.text": ""}, "blank"),
        ({"system": [{"cachePoint": {"type": "default"}}] * 5}, "cache points"),
        ({"messages.+0": {"role": "user", "content": [{"text": "x"}]}}, "alternate"),
        ({"messages.0.content": []}, "is empty"),
        ({"messages.2.content.0": GONE}, "expected results"),
        ({"messages.2.content.0.toolResult.content.0.text": " "}, "blank"),
        ({"messages.1.content.0.toolUse.name": "a b"}, "pattern"),
        ({"messages.1.content.+0": THOUGHT}, "signature"),
        ({"messages.1.content.0.toolUse.input": {"a": [{"": 1}]}}, "key cannot be empty"),
        ({"model": "meta.llama4"}, "same turn"),
    ],
    "gemini": [
        ({"contents.0.role": "system"}, "role"),
        ({"contents.0.parts": []}, "must not be empty"),
        ({"contents.0": GONE}, "immediately after"),
        ({"contents.2.parts.+1": {"text": "x"}}, "model turn"),
        ({"contents.3.role": "model"}, "model turn"),
        ({"contents.2": GONE}, "Expected function responses"),
        ({"contents.2.parts.0.functionResponse.name": "other"}, "Expected function responses"),
        ({"contents.2.parts.0.functionResponse.response": "text"}, "wrong shape"),
        ({"contents.1.parts.0.thoughtSignature": "eA=="}, "Corrupted"),
        ({"contents.1.parts.0.thoughtSignature": GONE, "contents.3": GONE}, "thought_signature"),
        ({f"{DECLARED}.parameters.properties.command.const": "x"}, "const"),
        ({f"{DECLARED}.parametersJsonSchema": {}}, "Only one"),
        (
            {"generationConfig": {"thinkingConfig": {"thinkingLevel": "LOW", "thinkingBudget": 0}}},
            "Only one",
        ),
    ],
    "openai-chat": [
        ({"stream": False}, "only streams"),
        ({"tools": []}, "empty array"),
        ({"messages.1.content": ""}, "must not be empty"),
        ({"messages.3": GONE}, "expected results"),
        ({"messages.+3": USER}, "expected results"),
        ({"messages.+3": {"role": "tool", "tool_call_id": "c1", "content": "x"}}, "expected"),
        ({"messages.2.tool_calls.0.function.arguments": '{"a'}, "not valid JSON"),
        ({"messages.2.tool_calls.0.id": "c" * 41, "messages.3.tool_call_id": "c" * 41}, "pattern"),
        ({"model": "mistral-small"}, "pattern"),
        ({"model": "deepseek-reasoner"}, "reasoning_content"),
        ({"model": "kimi-k2.5"}, "reasoning_content"),
        ({"model": "deepseek-v4", "messages.2": ANSWER, "messages.3": GONE}, "reasoning_content"),
    ],
    "openai-responses": [
        ({"previous_response_id": "resp_1"}, "previous_response_not_found"),
        ({"tools.0.name": GONE}, "wrong shape"),
        ({"input.2": GONE}, "one output"),
        ({"input.1": GONE}, "one output"),
        ({"input.0.content": [{"type": "output_text", "text": "x"}]}, "content.type"),
        ({"input.+1": REASONING}, "invalid_encrypted_content"),
        ({"input.+1": {"type": "reasoning", "encrypted_content": "x"}}, "summary"),
        ({"input.+1": {"type": "reasoning", "id": "rs_1", "summary": []}}, "not found"),
    ],
}


def changed(protocol, changes):
    body = json.loads(json.dumps(history(protocol)))
    for path, value in changes.items():
        *parents, last = (int(key) if key.isdigit() else key for key in path.split("."))
        holder = reduce(getitem, parents, body)
        if value is GONE:
            del holder[last]
        elif str(last).startswith("+"):
            holder.insert(int(last), value)
        else:
            holder[last] = value
    return body


@pytest.mark.parametrize(
    ("protocol", "changes", "words"),
    [
        pytest.param(protocol, changes, words, id=f"{protocol}-{next(iter(changes))}-{words}")
        for protocol, rows in SPOILED.items()
        for changes, words in rows
    ],
)
def test_the_lab_rejects_what_the_real_provider_rejects(lab, protocol, changes, words):
    body = changed(protocol, changes)
    status, error = post(lab.provider(protocol), body, model=changes.get("model", MODEL))
    assert status == (404 if words == "not found" else 400)
    assert words in error
    assert len(lab.rejected) == 1


@pytest.mark.parametrize("model", ["claude-opus-4-8", "claude-sonnet-5-5", MODEL])
def test_a_system_message_in_its_right_place_is_accepted(lab, model):
    body = changed("anthropic", {"messages.+1": NOTE, "messages.+4": NOTE})
    assert post(lab.provider("anthropic"), body, model=model)[0] == 200


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_the_lab_accepts_what_real_providers_accepted(lab, protocol):
    provider = lab.provider(protocol, rules=Rules(own_signatures_only=False))
    for file in sorted(shared_path(f"wire/requests/{protocol}").glob("*.json")):
        body = json.loads(file.read_text())["body"]
        body |= {"stream": True} if "model" in body else {}
        post(provider, body, model=body.get("model", MODEL))
    assert len(lab.requests) >= 3
    assert lab.rejected == []


def replaying(protocol, signature):
    thought = {"reasoningContent": {"reasoningText": {"text": "hm", "signature": signature}}}
    return {
        "anthropic": {"messages.1.content.+0": THINKING | {"signature": signature}},
        "bedrock": {"messages.1.content.+0": thought},
        "gemini": {"contents.1.parts.0.thoughtSignature": signature},
        "openai-responses": {"input.+1": REASONING | {"encrypted_content": signature}},
    }[protocol]


def first_signature(lab, provider):
    lab.script("go", reply(reasoning("hm"), call("shell", command="ls")))
    body = history(provider.protocol)
    [turns] = {"messages", "contents", "input"} & set(body)
    return re.search("[0-9a-f]{96}", post(provider, body | {turns: body[turns][:1]})[1])[0]


@pytest.mark.parametrize("protocol", ["anthropic", "bedrock", "gemini", "openai-responses"])
def test_a_signature_is_good_only_at_its_origin(lab, protocol):
    provider = lab.provider(protocol)
    body = changed(protocol, replaying(protocol, first_signature(lab, provider)))
    assert post(provider, body)[0] == 200
    assert post(provider, body, model="another")[0] == 400
    assert post(lab.provider(protocol, rules=Rules()), body)[0] == 400


def test_claudes_thinking_cannot_move_past_a_call(lab):
    provider = lab.provider("anthropic")
    thinking = THINKING | {"signature": first_signature(lab, provider)}
    moved = changed("anthropic", {"messages.1.content.+1": thinking, "messages.1.content.+2": TEXT})
    assert "signature" in post(provider, moved)[1]
    assert post(provider, changed("anthropic", {"messages.1.content.+1": TEXT}))[0] == 200


def test_reasoning_needs_the_item_that_followed_it(lab):
    provider = lab.provider("openai-responses")
    item = REASONING | {"encrypted_content": first_signature(lab, provider)}
    assert "following item" in post(provider, changed(provider.protocol, {"input.+3": item}))[1]


def test_a_bound_signature_breaks_when_anything_before_it_changes(lab):
    provider = lab.provider("anthropic", rules=Rules(prefix_binding=True))
    replay = replaying("anthropic", first_signature(lab, provider))
    escape = {"thinking": {"block_binding": {"prefix_mismatch_behavior": "drop_block"}}}
    variants = [{}, {"system": "Later."}, {"messages.0.content": "go on"}, {"system": "x"} | escape]
    statuses = [post(provider, changed("anthropic", replay | more))[0] for more in variants]
    assert statuses == [200, 400, 400, 200]


@pytest.mark.parametrize(
    ("protocol", "refused"), list(zip(PROTOCOLS, [401, 403, 400, 401, 401], strict=True))
)
def test_a_required_key_is_checked(lab, protocol, refused):
    provider = lab.provider(protocol, rules=Rules(key="right"))
    statuses = [
        post(provider, history(protocol), headers={"Authorization": f"Bearer {key}"})[0]
        for key in ("right", "wrong", "")
    ]
    assert statuses == [200, refused, refused]


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_request_over_the_context_window_is_refused_and_uses_up_no_answer(lab, protocol):
    lab.script("go", reply("first"), reply("second"))
    status, error = post(lab.provider(protocol, rules=Rules(context_window=10)), history(protocol))
    assert status == 400
    assert re.search("too long|context_length_exceeded|token count exceeds", error)
    assert "first" in post(lab.provider(protocol), history(protocol))[1]
