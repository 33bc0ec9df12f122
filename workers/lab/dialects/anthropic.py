"""Anthropic Messages."""

import re
from typing import Any

from sessions_app.values import Usage
from workers.lab.dialects import claude
from workers.lab.dialects.base import (
    Block,
    Dialect,
    Event,
    Events,
    Json,
    explain,
    require,
    require_answered,
    require_known,
    require_match,
    retry_after,
)
from workers.lab.script import Call, HttpError, Reasoning
from workers.lab.seen import Seen, SeenCall, SeenMessage, SeenResult

_ERROR_TYPES = {
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    408: "timeout_error",
    413: "request_too_large",
    429: "rate_limit_error",
    503: "overloaded_error",
    504: "timeout_error",
    529: "overloaded_error",
}
_CAUSES = {
    "key": "invalid x-api-key",
    "overflow": "prompt is too long: more tokens than the simulated maximum",
    "quota": "The simulated spend limit has been reached.",
}
_BLOCK_FIELDS = {
    "text": "text citations cache_control",
    "thinking": "thinking signature",
    "redacted_thinking": "data",
    "tool_use": "id name input caller cache_control",
    "tool_result": "tool_use_id content is_error cache_control",
}
_FIRST_VERSION_WITHOUT_SAMPLING = "2026-10-21"
_BEFORE_SYSTEM_MESSAGES = re.compile(r"claude-(3|(opus|sonnet|haiku)-4(?![-.][89](?!\d)))")


def _error(error: HttpError) -> Json:
    usual = "api_error" if error.status >= 500 else "invalid_request_error"
    detail: Json = {
        "type": _ERROR_TYPES.get(error.status, usual),
        "message": explain(error, _CAUSES),
    }
    if error.cause == "quota":
        detail["details"] = {"error_code": "enforced_spend_limit_reached"}
    return {"type": "error", "error": detail}


class AnthropicEncoder(claude.ClaudeEncoder):
    finishes = {
        "stop": "end_turn",
        "length": "max_tokens",
        "safety": "refusal",
        "blocked": "refusal",
        "context_full": "model_context_window_exceeded",
        "pause": "pause_turn",
        "bad_generation": "schema_enforcement_failed",
    }
    finish_with_calls = "tool_use"

    def start(self, usage: Usage | None) -> Events:
        message: Json = {
            "id": f"msg_{self.id}",
            "type": "message",
            "role": "assistant",
            "model": self.seen.model,
            "content": [],
            "stop_reason": None,
            "stop_sequence": None,
        }
        if usage:
            message["usage"] = _prompt_usage(usage) | {"output_tokens": 1}
        return {"type": "message_start", "message": message}, {"type": "ping"}

    def open(self, block: Block) -> Events:
        content: Json
        match block.part:
            case Call(name=name):
                content = {"type": "tool_use", "id": f"toolu_{block.id}", "name": name, "input": {}}
            case Reasoning():
                content = {"type": "thinking", "thinking": "", "signature": ""}
            case _:
                content = {"type": "text", "text": ""}
        yield {"type": "content_block_start", "index": block.index, "content_block": content}

    def delta(self, block: Block, chunk: str) -> Events:
        match block.part:
            case Call():
                yield _delta(block, "input_json_delta", partial_json=chunk)
            case Reasoning():
                yield _delta(block, "thinking_delta", thinking=chunk)
            case _:
                yield _delta(block, "text_delta", text=chunk)

    def close(self, block: Block) -> Events:
        if block.signed:
            signature = claude.signature(self.seen, block.text, self.call_count)
            yield _delta(block, "signature_delta", signature=signature)
        # A call that the token limit cuts is never closed.
        if not (isinstance(block.part, Call) and block.part.cut):
            yield {"type": "content_block_stop", "index": block.index}

    def finish(self, usage: Usage | None) -> Events:
        delta: Json = {"stop_reason": self.finish_word, "stop_sequence": None}
        if self.finish_word == "refusal":
            delta["stop_details"] = {"type": "refusal", "category": "cyber", "explanation": None}
        event: Json = {"type": "message_delta", "delta": delta}
        if usage:
            event["usage"] = _prompt_usage(usage) | {
                "output_tokens": usage.output,
                "output_tokens_details": {"thinking_tokens": usage.reasoning},
            }
        return event, {"type": "message_stop"}

    def error(self, error: HttpError) -> Event:
        return _error(error)


def _delta(block: Block, kind: str, **fields: str) -> Json:
    return {"type": "content_block_delta", "index": block.index, "delta": {"type": kind, **fields}}


def _prompt_usage(usage: Usage) -> Json:
    return {
        "input_tokens": usage.input,
        "cache_read_input_tokens": usage.cache_read,
        "cache_creation_input_tokens": usage.cache_write,
    }


def _blocks(content: Any) -> list[Json]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else list(content)


def _text(content: Any) -> str:
    return "".join(block.get("text", "") for block in _blocks(content))


class Anthropic(Dialect):
    encoder = AnthropicEncoder
    request_id_header = "request-id"

    def refusal(self, error: HttpError) -> tuple[int, dict[str, str], Json]:
        return error.status, retry_after(error), _error(error)

    def read(self, seen: Seen) -> None:
        seen.model = seen.model or seen.body["model"]
        seen.system = _text(seen.body.get("system", ""))
        seen.tools = [tool["name"] for tool in seen.body.get("tools", [])]
        for given in seen.body["messages"]:
            seen.messages.append(message := SeenMessage(given["role"]))
            for block in _blocks(given["content"]):
                match block["type"]:
                    case "text":
                        message.texts.append(block["text"])
                    case "thinking":
                        message.reasoning.append(block["thinking"])
                    case "tool_use":
                        message.calls.append(SeenCall(block["id"], block["name"], block["input"]))
                    case "tool_result":
                        text, failed = _text(block.get("content", "")), block.get("is_error", False)
                        message.results.append(SeenResult(block["tool_use_id"], text, failed))

    def judge(self, seen: Seen) -> None:
        _judge_options(seen)
        claude.require_turns(seen)
        require_answered(seen.messages)
        for call in seen.calls:
            require_match(r"[a-zA-Z0-9_-]+", call.id, "tool_use.id")
            require_match(r"(?s).{1,200}", call.name, "tool_use.name")
            require(isinstance(call.input, dict), "tool_use.input: should be an object")
        for index, message in enumerate(seen.body["messages"]):
            require_known(message, "role content clear_at output_config", f"messages.{index}")
            require_match("user|assistant|system", message["role"], f"messages.{index}.role")
            _judge_blocks(seen, index, _blocks(message["content"]))
            if message["role"] == "system":
                _judge_system_message(seen, index)


def _judge_options(seen: Seen) -> None:
    body, version = seen.body, seen.headers.get("anthropic-version", "")
    if seen.path.endswith(":streamRawPredict"):
        require("anthropic_version" in body, "anthropic_version: Field required")
        require("model" not in body, "model: Extra inputs are not permitted")
    else:
        require(version, "anthropic-version: header is required")
    require(body.get("stream") is True, "stream: the lab only streams")
    require(isinstance(body.get("max_tokens"), int), "max_tokens: Field required")
    for name in ("temperature", "top_p", "top_k"):
        require(
            name not in body or version < _FIRST_VERSION_WITHOUT_SAMPLING,
            f"{name}: Extra inputs are not permitted",
        )
    claude.require_budget(body.get("thinking", {}), body["max_tokens"])
    claude.require_thinking_mode(seen)
    claude.require_output_fits(seen, body["max_tokens"])
    system, tools = _blocks(body.get("system") or []), body.get("tools", [])
    require(all(block["text"].strip() for block in system), "system: text must not be blank")
    require(all("input_schema" in tool or "type" in tool for tool in tools), "tools: no schema")
    content = [block for message in body["messages"] for block in _blocks(message["content"])]
    marks = sum("cache_control" in item for item in [body, *system, *tools, *content])
    require(marks <= claude.MOST_CACHE_MARKS, f"At most 4 cache_control marks; found {marks}")


def _judge_blocks(seen: Seen, index: int, blocks: list[Json]) -> None:
    require(blocks, f"messages.{index}: content must not be empty")
    kinds = [block["type"] for block in blocks]
    claude.require_order(index, kinds, "tool_use", "tool_result")
    for at, block in enumerate(blocks):
        if fields := _BLOCK_FIELDS.get(block["type"]):
            require_known(block, f"type {fields}", f"messages.{index}.{block['type']}")
        if block["type"] in ("thinking", "redacted_thinking"):
            given = block.get("signature") or block.get("data")
            calls = kinds[:at].count("tool_use")
            claude.require_signature(seen, index, block.get("thinking", ""), given, calls)
        elif block["type"] == "tool_result" and isinstance(block.get("content"), list):
            texts = [inner["text"] for inner in block["content"] if inner["type"] == "text"]
            require(all(map(str.strip, texts)), f"messages.{index}: a result's text is blank")


def _judge_system_message(seen: Seen, index: int) -> None:
    require(
        not _BEFORE_SYSTEM_MESSAGES.search(seen.model),
        f"messages.{index}: the role `system` is not supported on this model",
    )
    around = [message.role for message in seen.messages[index - 1 : index + 2]]
    require(
        around in (["user", "system"], ["user", "system", "assistant"]),
        f"messages.{index}: a system message must follow a user message, and be last or be "
        "followed by an assistant message",
    )
