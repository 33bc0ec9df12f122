"""OpenAI Responses, over SSE and over WebSocket. Only a WebSocket remembers a response."""

import re
import time
from itertools import count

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
    is_signed,
    require,
    require_match,
    retry_after,
    sign,
)
from workers.lab.script import Call, HttpError, Reasoning, Refusal, ScriptedReply
from workers.lab.seen import Seen, SeenCall, SeenMessage, SeenResult

# For each kind of part: the prefix of its item's id, the name of its stream, and its text's field.
_STREAMS: dict[type, tuple[str, str, str]] = {
    Call: ("fc", "function_call_arguments", "arguments"),
    Reasoning: ("rs", "reasoning_summary_text", "text"),
    Refusal: ("msg", "refusal", "refusal"),
}
_TEXT_STREAM = ("msg", "output_text", "text")
_CUSTOM_STREAM = ("ctc", "custom_tool_call_input", "input")
_OPENAI_REASONER = re.compile(r"gpt-[5-9]|o\d")


def wrapped(error: HttpError) -> Json:
    """An HTTP error as a WebSocket carries it."""
    detail = openai.error_detail(error) | {"headers": retry_after(error) | error.headers}
    return {"type": "error", "status": error.status, "error": detail}


def _stream(block: Block) -> tuple[str, str, str]:
    if isinstance(block.part, Call) and block.part.is_custom:
        return _CUSTOM_STREAM
    return _STREAMS.get(type(block.part), _TEXT_STREAM)


def _item_id(block: Block) -> str:
    return f"{_stream(block)[0]}_{block.id}"


def _part(block: Block) -> Json:
    match block.part:
        case Reasoning():
            return {"type": "summary_text", "text": block.text}
        case Refusal():
            return {"type": "refusal", "refusal": block.text}
        case _:
            return {"type": "output_text", "text": block.text, "annotations": [], "logprobs": []}


class ResponsesEncoder(Encoder):
    finishes = {
        "stop": "completed",
        "length": "max_output_tokens",
        "safety": "content_filter",
        "blocked": "content_filter",
        "pause": "steered",
    }

    def __init__(self, seen: Seen, reply: ScriptedReply) -> None:
        super().__init__(seen, reply)
        self._sequence = count()

    @property
    def hides_reasoning(self) -> bool:
        asked = (self.seen.body.get("reasoning") or {}).get("summary")
        return bool(_OPENAI_REASONER.match(self.seen.model)) and not asked

    def _event(self, name: str, **fields: object) -> Json:
        return {"type": f"response.{name}", "sequence_number": next(self._sequence), **fields}

    def _inside(self, block: Block, name: str, **fields: object) -> Json:
        if not isinstance(block.part, Call):
            fields["summary_index" if isinstance(block.part, Reasoning) else "content_index"] = 0
        if name.startswith("output_text"):
            fields["logprobs"] = []
        return self._event(name, item_id=_item_id(block), output_index=block.index, **fields)

    def _part_event(self, block: Block, stage: str) -> Events:
        if isinstance(block.part, Reasoning):
            if block.part.chunks:
                yield self._inside(block, f"reasoning_summary_part.{stage}", part=_part(block))
        elif not isinstance(block.part, Call):
            yield self._inside(block, f"content_part.{stage}", part=_part(block))

    def _item(self, block: Block, done: bool) -> Json:
        item: Json = {"id": _item_id(block), "status": "completed" if done else "in_progress"}
        match block.part:
            case Call(name=name, cut=cut, namespace=namespace, is_custom=is_custom):
                kind = "custom_tool_call" if is_custom else "function_call"
                item |= {"type": kind, "call_id": f"call_{block.id}", "name": name}
                item[_stream(block)[2]] = block.text
                if namespace:
                    item["namespace"] = namespace
                if cut and done:
                    item["status"] = "incomplete"
            case Reasoning():
                item = {"id": item["id"], "type": "reasoning"}
                item["summary"] = [_part(block)] if block.text else []
                if done and block.signed:
                    item["encrypted_content"] = sign(self.seen)
            case _:
                item |= {"type": "message", "role": "assistant"}
                item["content"] = [_part(block)] if done else []
        return item

    def _response(self, status: str, **fields: object) -> Json:
        return {
            "id": f"resp_{self.id}",
            "object": "response",
            "created_at": int(time.time()),
            "model": self.seen.model,
            "status": status,
            "error": None,
            "incomplete_details": None,
            "output": [self._item(block, done=True) for block in self.blocks],
            "usage": None,
            **fields,
        }

    def start(self, usage: Usage | None) -> Events:
        for name in ("created", "in_progress"):
            yield self._event(name, response=self._response("in_progress"))

    def open(self, block: Block) -> Events:
        item = self._item(block, done=False)
        yield self._event("output_item.added", output_index=block.index, item=item)
        yield from self._part_event(block, "added")

    def delta(self, block: Block, chunk: str) -> Events:
        yield self._inside(block, f"{_stream(block)[1]}.delta", delta=chunk)

    def close(self, block: Block) -> Events:
        _, stream, field = _stream(block)
        if block.text or not isinstance(block.part, Reasoning):
            yield self._inside(block, f"{stream}.done", **{field: block.text})
        yield from self._part_event(block, "done")
        item = self._item(block, done=True)
        yield self._event("output_item.done", output_index=block.index, item=item)

    def finish(self, usage: Usage | None) -> Events:
        status = "completed" if self.finish_word == "completed" else "incomplete"
        response = self._response(
            status,
            incomplete_details=None if status == "completed" else {"reason": self.finish_word},
            usage=usage and openai.counts(usage, "input", "output"),
        )
        yield self._event(status, response=response)

    def error(self, error: HttpError) -> Event:
        detail = openai.error_detail(error)
        code = detail["code"] or detail["type"]
        return detail | {"type": "error", "code": code, "sequence_number": next(self._sequence)}


def continuable(seen: Seen, response: Json) -> dict[str, list[Json]]:
    return {response["id"]: [*_items(seen), *response["output"]]}


def _items(seen: Seen) -> list[Json]:
    given = seen.body["input"]
    items = [{"role": "user", "content": given}] if isinstance(given, str) else given
    earlier = seen.continuable.get(seen.body.get("previous_response_id", ""), [])
    return [*earlier, *({"type": "message"} | item for item in items)]


def _assistant(seen: Seen) -> SeenMessage:
    """Neighbouring items of the model's are one message of the neutral view."""
    if not (seen.messages and seen.messages[-1].role == "assistant"):
        seen.messages.append(SeenMessage("assistant"))
    return seen.messages[-1]


class Responses(openai.OpenAI):
    encoder = ResponsesEncoder

    def read(self, seen: Seen) -> None:
        seen.model = seen.body["model"]
        seen.system = seen.body.get("instructions") or ""
        tools = seen.body.get("tools", [])
        seen.tools = [tool["name"] for tool in tools if tool["type"] == "function"]
        for item in _items(seen):
            match item["type"], item.get("role"):
                case "message", "system" | "developer":
                    openai.add_instructions(seen, item["content"])
                case "message", "user":
                    seen.messages.append(SeenMessage("user", openai.texts(item["content"])))
                case "message", "assistant":
                    _assistant(seen).texts += openai.texts(item["content"])
                case "reasoning", _:
                    _assistant(seen).reasoning += openai.texts(item.get("summary"))
                case "function_call", _:
                    input = openai.arguments(item["arguments"])
                    _assistant(seen).calls.append(SeenCall(item["call_id"], item["name"], input))
                case "custom_tool_call", _:
                    custom = SeenCall(item["call_id"], item["name"], item["input"])
                    _assistant(seen).calls.append(custom)
                case "additional_tools", _:
                    seen.tools += [tool["name"] for tool in item["tools"] if "name" in tool]
                case "agent_message", _:
                    said = [
                        each.get("text") or each["encrypted_content"] for each in item["content"]
                    ]
                    seen.messages.append(SeenMessage("user", said))
                case "function_call_output" | "custom_tool_call_output", _:
                    result = SeenResult(item["call_id"], "".join(openai.texts(item["output"])))
                    openai.results_message(seen).results.append(result)
                case unknown:
                    raise Rejected(f"Invalid input item: {unknown}")

    def judge(self, seen: Seen) -> None:
        body = seen.body
        if seen.transport == "websocket":
            require(body.get("type") == "response.create", "Expected a response.create message.")
            # The documents say to leave it out, but OpenAI's own Codex sends it.
            require(body.get("stream", True) is True, "`stream` is not used over WebSocket.")
        else:
            require(body.get("stream") is True, "stream: the lab only streams")
        previous = body.get("previous_response_id")
        require(
            not previous or previous in seen.continuable,
            "Previous response not found.",
            code="previous_response_not_found",
        )
        require(
            "reasoning" not in body or not seen.model.startswith(("gpt-3", "gpt-4")),
            "Unsupported parameter: 'reasoning' is not supported with this model.",
        )
        require(_items(seen), "Missing required parameter: 'input'.")
        for name in [*seen.tools, *(call.name for call in seen.calls)]:
            require_match(TOOL_NAME, name, "name")
        asked, answered = [c.id for c in seen.calls], [result.id for result in seen.results]
        for call_id in asked:
            require_match(r"(?s).{1,64}", call_id, "call_id")
        require(len(set(asked)) == len(asked), "Duplicate call_id in input.")
        require(
            sorted(asked) == sorted(answered),
            f"Expected one output for each of the calls {asked}, but found {answered}.",
        )
        items = _items(seen)
        for item, following in zip(items, [*items[1:], {}], strict=True):
            if item["type"] == "reasoning":
                _judge_reasoning(seen, item, following)
            elif item["type"] == "message" and isinstance(item["content"], list):
                kinds = "output_text|refusal" if item["role"] == "assistant" else r"input_\w+"
                for part in item["content"]:
                    require_match(kinds, part["type"], "content.type")


def _judge_reasoning(seen: Seen, item: Json, following: Json) -> None:
    require("summary" in item, "Missing required parameter: 'summary'.")
    require(item.get("encrypted_content"), f"Item with id {item.get('id')!r} not found.", 404)
    require(
        is_signed(seen, item["encrypted_content"]),
        "The encrypted content could not be verified.",
        code="invalid_encrypted_content",
    )
    require(
        following.get("type") in ("reasoning", "function_call", "custom_tool_call")
        or following.get("role") == "assistant",
        "An item of type 'reasoning' was provided without its required following item.",
    )
