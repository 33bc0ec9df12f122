"""OpenAI Responses. The whole history goes with every request, and the server stores none."""

from sessions_app.vocabulary import PartType
from workers.providers import traits
from workers.providers.defaults import Default
from workers.providers.encoders.chat import cache_key, function, words
from workers.providers.history import Answer, History, Prompt, arguments_text, labelled_result
from workers.providers.request import Called, Said
from workers.providers.wire_json import Json


def encode(history: History) -> Json:
    target, defaults = history.target, history.defaults
    body: Json = {"model": target.model, "stream": True, "store": False}
    body |= cache_key(history)
    may_reason = not traits.is_named(target, "gpt-3", "gpt-4")
    if may_reason and defaults.allow(Default.ENCRYPTED_REASONING):
        body["include"] = ["reasoning.encrypted_content"]
    if traits.summarizes_reasoning(target) and defaults.allow(Default.REASONING_SUMMARY):
        body["reasoning"] = {"summary": "auto"}
    if history.tools:
        # Left to itself, the server makes a schema strict, and so every optional field required.
        body["tools"] = [
            {"type": "function", **function(tool), "strict": False} for tool in history.tools
        ]
    if history.system:
        body["instructions"] = history.system
    items: list[Json] = []
    for turn in history.turns:
        items += _answer(turn) if isinstance(turn, Answer) else _prompt(turn)
    return {**body, "input": items}


def for_websocket(body: Json) -> Json:
    kept = {key: value for key, value in body.items() if key not in ("stream", "background")}
    return {"type": "response.create", **kept}


def _prompt(prompt: Prompt) -> list[Json]:
    results = [
        {"type": "function_call_output", "call_id": call.call_id, "output": labelled_result(call)}
        for call in prompt.results
    ]
    return [*results, *words(prompt, "developer")]


def _answer(answer: Answer) -> list[Json]:
    items = [item for part in answer.parts if (item := _item(part))]
    # Reasoning needs an item after it. It ends up last when it overlapped the one that it led to.
    last = max(at for at, item in enumerate(items) if item["type"] != "reasoning")
    return [*items[:last], *items[last + 1 :], items[last]]


def _item(part: Said | Called) -> Json | None:
    if isinstance(part, Called):
        call = {"call_id": part.call_id, "name": part.name, "arguments": arguments_text(part)}
        return {"type": "function_call", **call}
    replay = part.replay
    if part.type is not PartType.REASONING:
        content = [{"type": "output_text", "text": part.text, "annotations": []}]
        phase = {"phase": replay["phase"]} if replay.get("phase") else {}
        return {"type": "message", "role": "assistant", "content": content, **phase}
    if not replay.get("encrypted"):
        return None
    return {
        "type": "reasoning",
        **({"id": replay["id"]} if replay.get("id") else {}),
        "summary": [{"type": "summary_text", "text": text} for text in replay.get("summary", ())],
        "encrypted_content": replay["encrypted"],
    }
