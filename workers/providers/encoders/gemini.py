"""Gemini, on Google's own API and on Vertex."""

import re

from sessions_app.vocabulary import PartType
from workers.providers import traits
from workers.providers.history import Answer, History, Prompt
from workers.providers.request import Called, Said, Target
from workers.providers.wire_json import Json

# Google's documented stand-in, for a call that another model made.
UNSIGNED = "skip_thought_signature_validator"
_THINKS = re.compile(r"gemini-(2\.5|[3-9])(?!.*(image|tts))")


def encode(history: History) -> Json:
    body: Json = {}
    if _THINKS.search(history.target.model):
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
    body["contents"] = [
        _answer(turn, history.target) if isinstance(turn, Answer) else _prompt(turn)
        for turn in history.turns
    ]
    return body


def demands_signatures(target: Target) -> bool:
    return not traits.is_named(target, "gemini-1", "gemini-2")


def _prompt(prompt: Prompt) -> Json:
    texts = [{"text": text} for text in prompt.texts]
    return {"role": "user", "parts": [*map(_result, prompt.results), *texts]}


def _answer(answer: Answer, target: Target) -> Json:
    said = [p for p in answer.said if p.type is not PartType.REASONING or p.replay.get("signature")]
    calls = [_signed(call, _call(call)) for call in answer.calls]
    if calls and demands_signatures(target):
        calls[0].setdefault("thoughtSignature", UNSIGNED)
    return {"role": "model", "parts": [*(_signed(part, _text(part)) for part in said), *calls]}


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
