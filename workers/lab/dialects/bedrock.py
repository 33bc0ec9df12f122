"""Bedrock's ConverseStream, in AWS's binary event framing."""

import json
import struct
import zlib

from sessions_app.values import Usage
from workers.lab.dialects import claude
from workers.lab.dialects.base import (
    TOOL_NAME,
    Block,
    Dialect,
    Event,
    Events,
    Json,
    dumps,
    explain,
    field_names,
    require,
    require_answered,
    require_known,
    require_match,
)
from workers.lab.script import Call, HttpError, Reasoning
from workers.lab.seen import Seen, SeenCall, SeenMessage, SeenResult

_EXCEPTIONS = {
    403: "AccessDeniedException",
    404: "ResourceNotFoundException",
    408: "ModelTimeoutException",
    409: "ConflictException",
    424: "ModelErrorException",
    429: "ThrottlingException",
    503: "ServiceUnavailableException",
    529: "ServiceUnavailableException",
}
_STREAM_EXCEPTIONS = {
    408: "modelStreamErrorException",
    424: "modelStreamErrorException",
    429: "throttlingException",
    503: "serviceUnavailableException",
    529: "serviceUnavailableException",
}
_CAUSES = {
    "key": "The security token included in the request is invalid.",
    "overflow": "Input is too long for requested model.",
    "quota": "Too many tokens per day, please wait before trying again.",
}
_STRING_HEADER = 7


def _frame(headers: dict[str, str], payload: Json) -> bytes:
    head = b"".join(
        struct.pack(
            f">B{len(name)}sBH{len(value)}s",
            len(name),
            name.encode(),
            _STRING_HEADER,
            len(value),
            value.encode(),
        )
        for name, value in (headers | {":content-type": "application/json"}).items()
    )
    body = dumps(payload)
    prelude = struct.pack(">II", 16 + len(head) + len(body), len(head))
    return _checksummed(_checksummed(prelude) + head + body)


def _checksummed(data: bytes) -> bytes:
    return data + struct.pack(">I", zlib.crc32(data))


class BedrockEncoder(claude.ClaudeEncoder):
    finishes = {
        "stop": "end_turn",
        "length": "max_tokens",
        "safety": "content_filtered",
        "blocked": "guardrail_intervened",
        "context_full": "model_context_window_exceeded",
        "bad_generation": "malformed_model_output",
    }
    finish_with_calls = "tool_use"

    def start(self, usage: Usage | None) -> Events:
        yield {"messageStart": {"role": "assistant"}}

    def open(self, block: Block) -> Events:
        if isinstance(block.part, Call):
            start = {"toolUse": {"toolUseId": f"tooluse_{block.id}", "name": block.part.name}}
            yield {"contentBlockStart": {"contentBlockIndex": block.index, "start": start}}

    def delta(self, block: Block, chunk: str) -> Events:
        match block.part:
            case Call():
                yield _delta(block, {"toolUse": {"input": chunk}})
            case Reasoning():
                yield _delta(block, {"reasoningContent": {"text": chunk}})
            case _:
                yield _delta(block, {"text": chunk})

    def close(self, block: Block) -> Events:
        if block.signed:
            signature = claude.signature(self.seen, block.text, self.call_count)
            yield _delta(block, {"reasoningContent": {"signature": signature}})
        yield {"contentBlockStop": {"contentBlockIndex": block.index}}

    def finish(self, usage: Usage | None) -> Events:
        yield {"messageStop": {"stopReason": self.finish_word}}
        if usage:
            counts = {
                "inputTokens": usage.input,
                "outputTokens": usage.output,
                "totalTokens": usage.total,
                "cacheReadInputTokens": usage.cache_read,
                "cacheWriteInputTokens": usage.cache_write,
            }
            yield {"metadata": {"usage": counts, "metrics": {"latencyMs": 1}}}

    def error(self, error: HttpError) -> Event:
        usual = "internalServerException" if error.status >= 500 else "validationException"
        name = _STREAM_EXCEPTIONS.get(error.status, usual)
        headers = {":message-type": "exception", ":exception-type": name}
        return _frame(headers, {"message": explain(error, _CAUSES)})


def _delta(block: Block, delta: Json) -> Json:
    return {"contentBlockDelta": {"contentBlockIndex": block.index, "delta": delta}}


class Bedrock(Dialect):
    encoder = BedrockEncoder
    content_type = "application/vnd.amazon.eventstream"
    request_id_header = "x-amzn-requestid"

    def frame(self, event: Json) -> bytes:
        [(name, payload)] = event.items()
        return _frame({":message-type": "event", ":event-type": name}, payload)

    def refusal(self, error: HttpError) -> tuple[int, dict[str, str], Json]:
        status = 403 if error.status == 401 else error.status
        usual = "InternalServerException" if status >= 500 else "ValidationException"
        headers = {"x-amzn-errortype": _EXCEPTIONS.get(status, usual)}
        if error.retry_after is not None:
            headers["x-amz-retry-after"] = str(round(error.retry_after * 1000))
        return status, headers, {"message": explain(error, _CAUSES)}

    def read(self, seen: Seen) -> None:
        seen.system = "".join(block.get("text", "") for block in seen.body.get("system", []))
        seen.tools = [spec["name"] for spec in _tool_specs(seen)]
        for given in seen.body["messages"]:
            seen.messages.append(message := SeenMessage(given["role"]))
            for block in given["content"]:
                match block:
                    case {"text": text}:
                        message.texts.append(text)
                    case {"reasoningContent": {"reasoningText": thought}}:
                        message.reasoning.append(thought["text"])
                    case {"toolUse": use}:
                        message.calls.append(SeenCall(use["toolUseId"], use["name"], use["input"]))
                    case {"toolResult": result}:
                        message.results.append(_result(result))

    def judge(self, seen: Seen) -> None:
        _judge_options(seen)
        claude.require_turns(seen)
        require_answered(seen.messages)
        for call in seen.calls:
            require_match(r"[a-zA-Z0-9_.:-]{1,64}", call.id, "toolUseId")
            require_match(TOOL_NAME, call.name, "toolUse.name")
            require(call.input is not None, "toolUse.input is empty")
            require("" not in field_names(call.input), "toolUse.input: a key cannot be empty")
        for index, message in enumerate(seen.body["messages"]):
            require_known(message, "role content", f"messages.{index}")
            require_match("user|assistant", message["role"], f"messages.{index}.role")
            _judge_blocks(seen, index, message["content"])


def _tool_specs(seen: Seen) -> list[Json]:
    tools = seen.body.get("toolConfig", {}).get("tools", [])
    return [tool["toolSpec"] for tool in tools if "toolSpec" in tool]


def _result(result: Json) -> SeenResult:
    pieces = (
        block["text"] if "text" in block else json.dumps(block.get("json"))
        for block in result["content"]
    )
    return SeenResult(result["toolUseId"], "".join(pieces), result.get("status") == "error")


def _judge_options(seen: Seen) -> None:
    body = seen.body
    require(
        seen.tools or not (seen.calls or "toolConfig" in body),
        "The toolConfig field must be defined, with a tool, when using toolUse and toolResult.",
    )
    for spec in _tool_specs(seen):
        require_match(TOOL_NAME, spec["name"], "toolSpec.name")
        require(spec.get("description") != "", "toolSpec.description must not be empty")
        require("json" in spec["inputSchema"], "toolSpec.inputSchema needs `json`")
    system, tools = body.get("system", []), body.get("toolConfig", {}).get("tools", [])
    require(all(block.get("text", "-").strip() for block in system), "system: text is blank")
    content = [block for message in body["messages"] for block in message["content"]]
    marks = sum("cachePoint" in block for block in [*system, *tools, *content])
    require(marks <= claude.MOST_CACHE_MARKS, f"At most 4 cache points; found {marks}")
    thinking = body.get("additionalModelRequestFields", {}).get("thinking", {})
    max_tokens = body.get("inferenceConfig", {}).get("maxTokens")
    claude.require_budget(thinking, max_tokens)
    claude.require_thinking_mode(seen)
    claude.require_output_fits(seen, max_tokens or 0)


def _judge_blocks(seen: Seen, index: int, blocks: list[Json]) -> None:
    require(all(len(block) == 1 for block in blocks), f"messages.{index}: a block has one key")
    kinds = [kind for block in blocks for kind in block if kind != "cachePoint"]
    require(kinds, f"The content field in the Message object at messages.{index} is empty.")
    claude.require_order(index, kinds, "toolUse", "toolResult")
    if "toolResult" in kinds and any(name in seen.model for name in ("llama", "mistral")):
        require(
            set(kinds) == {"toolResult"},
            "Conversation blocks and tool result blocks cannot be provided in the same turn.",
        )
    for at, block in enumerate(blocks):
        calls = sum("toolUse" in earlier for earlier in blocks[:at])
        match block:
            case {"reasoningContent": {"reasoningText": thought}}:
                given = thought.get("signature")
                claude.require_signature(seen, index, thought["text"], given, calls)
            case {"reasoningContent": redacted}:
                claude.require_signature(seen, index, "", redacted["redactedContent"], calls)
            case {"toolResult": {"content": content}}:
                texts = [inner["text"] for inner in content if "text" in inner]
                require(all(map(str.strip, texts)), f"messages.{index}: a result's text is blank")
