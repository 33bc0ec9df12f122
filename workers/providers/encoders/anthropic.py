"""Anthropic Messages."""

from workers.providers.encoders import blocks, claude
from workers.providers.history import History
from workers.providers.options import body_options
from workers.providers.request import Called, Said, ToolSpec
from workers.providers.wire_json import Json

VERTEX_VERSION = "vertex-2023-10-16"


def encode(history: History) -> Json:
    target = history.target
    # Vertex has the model in the address.
    on_vertex = bool(target.provider.project)
    body: Json = {"anthropic_version": VERTEX_VERSION} if on_vertex else {"model": target.model}
    limit = claude.output_limit(history)
    body |= {"max_tokens": limit, "stream": True, **claude.thinking(history, limit)}
    if history.tools:
        # Otherwise a call's input is held back until it is whole, and a long one looks stalled.
        eager = {"eager_input_streaming": True} if history.eager_tool_input else {}
        body["tools"] = [_tool(tool) | eager for tool in history.tools]
    if history.system:
        body["system"] = [_text(history.system)]
    body["messages"] = blocks.messages(history, blocks.Blocks(_text, _thinking, _call, _result))
    # A `cache_control` among the options takes the place of ours, whose lifetime might clash.
    ours = "cache_control" not in body_options(target)
    if ours and history.asks_for_caching(by_default=True):
        fixed = body.get("system") or body.get("tools")
        for content in filter(None, [fixed, *blocks.cache_points(body["messages"])]):
            content[-1]["cache_control"] = {"type": "ephemeral"}
    return body


def _tool(tool: ToolSpec) -> Json:
    return {"name": tool.name, "description": tool.description, "input_schema": tool.parameters}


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
