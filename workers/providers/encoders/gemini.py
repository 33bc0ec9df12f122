"""Gemini, on Google's own API and on Vertex."""

import re

from sessions_app.vocabulary import PartType
from workers.providers import traits
from workers.providers.defaults import Default
from workers.providers.history import Answer, History, Prompt
from workers.providers.request import Called, Said, Target
from workers.providers.wire_json import Json

# Google's documented stand-in, for a call that another model made.
UNSIGNED = "skip_thought_signature_validator"
_THINKS = re.compile(r"gemini-(?!1\.|2\.0|.*(image|tts))")


def encode(history: History) -> Json:
    body: Json = {}
    if _THINKS.search(history.target.model) and history.defaults.allow(Default.THOUGHT_SUMMARIES):
        body["generationConfig"] = {"thinkingConfig": {"includeThoughts": True}}
    if history.tools:
        declarations = [
            {"name": t.name, "description": t.description, "parametersJsonSchema": t.parameters}
            for t in history.tools
        ]
        body["tools"] = [{"functionDeclarations": declarations}]
    if history.system:
        body["systemInstruction"] = {"parts": [{"text": history.system}]}
    if history.continuation_token:
        body["continuationToken"] = history.continuation_token
    contents: list[Json] = []
    for turn in history.turns:
        contents += [_answer(turn, history.target)] if isinstance(turn, Answer) else _prompt(turn)
    return {**body, "contents": contents}


def demands_signatures(target: Target) -> bool:
    return not traits.is_named(target, "gemini-1", "gemini-2")


def _prompt(prompt: Prompt) -> list[Json]:
    """Vertex rejects text beside results, so each has a content of its own."""
    groups = [*map(_result, prompt.results)], [{"text": text} for text in prompt.texts]
    return [{"role": "user", "parts": parts} for parts in groups if parts]


def _answer(answer: Answer, target: Target) -> Json:
    parts = [
        _signed(part, _call(part) if isinstance(part, Called) else _text(part))
        for part in answer.parts
        if isinstance(part, Called)
        or part.type is not PartType.REASONING
        or part.replay.get("signature")
    ]
    if answer.calls and demands_signatures(target):
        first_call = next(part for part in parts if "functionCall" in part)
        first_call.setdefault("thoughtSignature", UNSIGNED)
    return {"role": "model", "parts": parts}


def _signed(part: Said | Called, encoded: Json) -> Json:
    signature = part.replay.get("signature")
    return {**encoded, "thoughtSignature": signature} if signature else encoded


def _text(part: Said) -> Json:
    thought = part.type is PartType.REASONING and part.replay.get("thought", True)
    return {"text": part.text, "thought": True} if thought else {"text": part.text}


def _identity(call: Called) -> Json:
    """An id goes only to a model that gave one: not every model accepts it."""
    given = {"id": call.call_id} if call.replay.get("has_id") else {}
    return {**given, "name": call.name}


def _call(call: Called) -> Json:
    return {"functionCall": {**_identity(call), "args": call.input}}


def _result(call: Called) -> Json:
    response = {"error" if call.is_error else "output": call.result}
    return {"functionResponse": {**_identity(call), "response": response}}
