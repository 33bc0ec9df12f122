"""Amazon Bedrock Converse."""

from functools import partial

from workers.providers import traits
from workers.providers.encoders import blocks
from workers.providers.history import History, labelled_result
from workers.providers.options import body_options
from workers.providers.request import Called, Said, ToolSpec
from workers.providers.wire_json import Json, count


def encode(history: History) -> Json:
    target = history.target
    body: Json = {}
    if traits.claude_version(target):
        thinking = ("additionalModelRequestFields", "thinking", "budget_tokens")
        limit = traits.output_limit(target, count(body_options(target), *thinking))
        body["inferenceConfig"] = {"maxTokens": limit}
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
    nova, version = traits.is_named(target, "nova"), traits.claude_version(target)
    # Other models reject a cache point instead of ignoring it.
    known = nova or (version >= (3, 7) if version else traits.is_named(target, "claude"))
    if not traits.asks_for_caching(target, by_default=known):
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
    return {"toolUse": {"toolUseId": call.call_id, "name": call.name, "input": call.input}}


def _result(call: Called, *, flagged: bool) -> Json:
    text = call.result if flagged else labelled_result(call)
    result: Json = {"toolUseId": call.call_id, "content": [_text(text)]}
    if flagged:
        result["status"] = "error" if call.is_error else "success"
    return {"toolResult": result}
