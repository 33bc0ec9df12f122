"""OpenAI Chat Completions, with the `reasoning_content` of compatible servers."""

import time
from itertools import pairwise

from sessions_app.values import Usage
from workers.lab.dialects import openai
from workers.lab.dialects.base import (
    TOOL_NAME,
    Block,
    Encoder,
    Event,
    Events,
    Json,
    Rejected,
    require,
    require_answered,
    require_match,
)
from workers.lab.script import Call, HttpError, Reasoning, Refusal
from workers.lab.seen import Seen, SeenCall, SeenMessage, SeenResult

_FIELDS: dict[type, str] = {Reasoning: "reasoning_content", Refusal: "refusal"}


class ChatEncoder(Encoder):
    finishes = {
        "stop": "stop",
        "length": "length",
        "safety": "content_filter",
        "blocked": "content_filter",
    }
    finish_with_calls = "tool_calls"

    def _chunk(self, delta: Json, finish: str | None = None) -> Json:
        return {
            "id": f"chatcmpl-{self.id}",
            "object": "chat.completion.chunk",
            "created": int(time.time()),
            "model": self.seen.model,
            "choices": [{"index": 0, "delta": delta, "finish_reason": finish}],
        }

    def _call(self, **fields: object) -> Json:
        return self._chunk({"tool_calls": [{"index": self.call_count - 1, **fields}]})

    def start(self, usage: Usage | None) -> Events:
        yield self._chunk({"role": "assistant", "content": ""})

    def open(self, block: Block) -> Events:
        if isinstance(block.part, Call):
            function = {"name": block.part.name, "arguments": ""}
            yield self._call(id=f"call_{block.id}", type="function", function=function)

    def delta(self, block: Block, chunk: str) -> Events:
        if isinstance(block.part, Call):
            yield self._call(function={"arguments": chunk})
        else:
            yield self._chunk({_FIELDS.get(type(block.part), "content"): chunk})

    def finish(self, usage: Usage | None) -> Events:
        yield self._chunk({}, self.finish_word)
        if usage and (self.seen.body.get("stream_options") or {}).get("include_usage"):
            counts = openai.counts(usage, "prompt", "completion")
            yield self._chunk({}) | {"choices": [], "usage": counts}

    def farewell(self) -> Events:
        yield b"data: [DONE]\n\n"

    def error(self, error: HttpError) -> Event:
        return {"error": openai.error_detail(error)}


class Chat(openai.OpenAI):
    encoder = ChatEncoder

    def read(self, seen: Seen) -> None:
        seen.model = seen.body["model"]
        seen.tools = [tool["function"]["name"] for tool in seen.body.get("tools", [])]
        for message in seen.body["messages"]:
            match message["role"]:
                case "system" | "developer":
                    openai.add_instructions(seen, message["content"])
                case "user":
                    seen.messages.append(SeenMessage("user", openai.texts(message["content"])))
                case "assistant":
                    seen.messages.append(_assistant(message))
                case "tool":
                    text = "".join(openai.texts(message["content"]))
                    result = SeenResult(message["tool_call_id"], text)
                    openai.results_message(seen).results.append(result)
                case role:
                    raise Rejected(f"Invalid value for 'role': {role!r}")

    def judge(self, seen: Seen) -> None:
        require(seen.body.get("stream") is True, "stream: the lab only streams")
        require(seen.body["messages"], "Invalid 'messages': empty array.")
        require(seen.body.get("tools") != [], "Invalid 'tools': empty array.")
        require_answered(seen.messages)
        for name in [*seen.tools, *(call.name for call in seen.calls)]:
            require_match(TOOL_NAME, name, "function.name")
        pattern = r"[a-zA-Z0-9]{9}" if "mistral" in seen.model else r"(?s).{1,40}"
        for call in seen.calls:
            require_match(pattern, call.id, "tool_calls.id")
        for index, message in enumerate(seen.body["messages"]):
            calls = message.get("tool_calls")
            require(calls != [], f"Invalid 'messages[{index}].tool_calls': empty array.")
            require(
                message.get("content") or calls or message.get("refusal"),
                f"Invalid 'messages[{index}].content': it must not be empty.",
            )
            if message["role"] == "assistant":
                require(_has_reasoning(seen, message), "`reasoning_content` must be passed back.")
        if "mistral" in seen.model:
            roles = [message["role"] for message in seen.body["messages"]]
            for before, role in pairwise(roles):
                require(
                    before != "tool" or role in ("tool", "assistant"),
                    f"Unexpected role '{role}' after role 'tool'",
                )


def _has_reasoning(seen: Seen, message: Json) -> bool:
    """Whether the message has what its model demands, if anything."""
    if "deepseek" in seen.model and seen.tools:
        return "reasoning_content" in message
    if "kimi" in seen.model and "tool_calls" in message:
        return bool(message.get("reasoning_content"))
    return True


def _assistant(message: Json) -> SeenMessage:
    said = [*openai.texts(message.get("content")), message.get("refusal")]
    calls = [
        SeenCall(call["id"], function["name"], openai.arguments(function["arguments"]))
        for call in message.get("tool_calls") or []
        for function in [call["function"]]
    ]
    thoughts = openai.texts(message.get("reasoning_content") or None)
    return SeenMessage("assistant", [text for text in said if text], thoughts, calls)
