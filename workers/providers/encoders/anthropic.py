"""Anthropic Messages."""

from workers.providers import traits
from workers.providers.encoders import blocks
from workers.providers.history import History
from workers.providers.options import body_options
from workers.providers.request import Called, Said
from workers.providers.wire_json import Json, count

VERTEX_VERSION = "vertex-2023-10-16"


def encode(history: History) -> Json:
    target = history.target
    budget = count(body_options(target), "thinking", "budget_tokens")
    # Vertex has the model in the address.
    on_vertex = bool(target.provider.project)
    body: Json = {"anthropic_version": VERTEX_VERSION} if on_vertex else {"model": target.model}
    body |= {"max_tokens": traits.output_limit(target, budget), "stream": True}
    if history.tools:
        body["tools"] = [
            {"name": tool.name, "description": tool.description, "input_schema": tool.parameters}
            for tool in history.tools
        ]
    if history.system:
        body["system"] = [_text(history.system)]
    body["messages"] = blocks.messages(history, blocks.Blocks(_text, _thinking, _call, _result))
    # A `cache_control` among the options takes the place of ours, whose lifetime might clash.
    ours = "cache_control" not in body_options(target)
    if ours and traits.asks_for_caching(target, by_default=True):
        fixed = body.get("system") or body.get("tools")
        for content in filter(None, [fixed, *blocks.cache_points(body["messages"])]):
            content[-1]["cache_control"] = {"type": "ephemeral"}
    return body


def _text(text: str) -> Json:
    return {"type": "text", "text": text}


def _thinking(part: Said) -> Json:
    if redacted := part.replay.get("redacted"):
        return {"type": "redacted_thinking", "data": redacted}
    return {"type": "thinking", "thinking": part.text, "signature": part.replay["signature"]}


def _call(call: Called) -> Json:
    return {"type": "tool_use", "id": call.call_id, "name": call.name, "input": call.input}


def _result(call: Called) -> Json:
    block: Json = {"type": "tool_result", "tool_use_id": call.call_id, "content": call.result}
    return {**block, "is_error": True} if call.is_error else block
