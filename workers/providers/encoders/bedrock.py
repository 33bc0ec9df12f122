"""Amazon Bedrock Converse."""

from functools import partial
from typing import Any

from workers.providers import traits
from workers.providers.encoders import blocks, claude
from workers.providers.history import History, labelled_result
from workers.providers.request import Called, Said, ToolSpec
from workers.providers.wire_json import Json

EAGER_INPUT_BETA = "fine-grained-tool-streaming-2025-05-14"


def encode(history: History) -> Json:
    target = history.target
    body: Json = {}
    if traits.is_claude(target):
        # With no limit, Bedrock cuts Claude's replies at 4,096 tokens.
        limit = claude.output_limit(history)
        body["inferenceConfig"] = {"maxTokens": limit}
        eager = {"anthropic_beta": [EAGER_INPUT_BETA]} if history.eager_tool_input else {}
        if fields := claude.thinking(history, limit) | eager:
            body[claude.MODEL_FIELDS] = fields
    if history.tools:
        body["toolConfig"] = {"tools": [_tool(tool) for tool in history.tools]}
    if history.system:
        body["system"] = [_text(history.system)]
    result = partial(_result, flagged=traits.is_named(target, "claude", "nova"))
    body["messages"] = blocks.messages(history, blocks.Blocks(_text, _reasoning, _call, result))
    _ask_for_caching(history, body)
    return body


def _ask_for_caching(history: History, body: Json) -> None:
    target = history.target
    nova = traits.is_named(target, "nova")
    # Other models reject a cache point instead of ignoring it.
    if not history.asks_for_caching(by_default=nova or traits.is_claude_since(target, (3, 7))):
        return
    for content in filter(None, [body.get("system"), *blocks.cache_points(body["messages"])]):
        if "text" in content[-1] or not nova:
            content.append({"cachePoint": {"type": "default"}})


def _tool(tool: ToolSpec) -> Json:
    schema = {"json": tool.parameters}
    return {"toolSpec": {"name": tool.name, "description": tool.description, "inputSchema": schema}}


def _text(text: str) -> Json:
    return {"text": text}


def _reasoning(part: Said) -> Json:
    if redacted := part.replay.get("redacted"):
        return {"reasoningContent": {"redactedContent": redacted}}
    signed = {"text": part.text, "signature": part.replay["signature"]}
    return {"reasoningContent": {"reasoningText": signed}}


def _call(call: Called) -> Json:
    given = _without_empty_keys(call.input)
    return {"toolUse": {"toolUseId": call.call_id, "name": call.name, "input": given}}


def _without_empty_keys(value: Any) -> Any:
    """A model may write one, and Bedrock then rejects its own reply."""
    if isinstance(value, dict):
        return {key: _without_empty_keys(inner) for key, inner in value.items() if key}
    return list(map(_without_empty_keys, value)) if isinstance(value, list) else value


def _result(call: Called, *, flagged: bool) -> Json:
    text = call.result if flagged else labelled_result(call)
    result: Json = {"toolUseId": call.call_id, "content": [_text(text)]}
    if flagged:
        result["status"] = "error" if call.is_error else "success"
    return {"toolResult": result}
