"""Gemini's streamGenerateContent, at Google AI and on Vertex."""

import base64
import json
import re
from contextlib import suppress

from sessions_app.values import Usage
from workers.lab.dialects.base import (
    Block,
    Dialect,
    Encoder,
    Event,
    Events,
    Json,
    dumps,
    explain,
    is_signed,
    require,
    require_known,
    require_match,
    sign,
)
from workers.lab.script import Call, HttpError, Reasoning
from workers.lab.seen import Seen, SeenCall, SeenMessage, SeenResult

_STATUSES = {
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    408: "DEADLINE_EXCEEDED",
    409: "ABORTED",
    429: "RESOURCE_EXHAUSTED",
    503: "UNAVAILABLE",
    504: "DEADLINE_EXCEEDED",
}
_CAUSES = {
    "key": "API key not valid. Please pass a valid API key.",
    "overflow": "The input token count exceeds the maximum number of tokens allowed.",
    "quota": "You exceeded your current quota.",
}
_MODEL_LAST = "Requests ending with a model turn are not supported."
_RPC = "type.googleapis.com/google.rpc"
_PLACEHOLDERS = {
    form
    for word in ("skip_thought_signature_validator", "context_engineering_is_the_way_to_go")
    for form in (word, base64.b64encode(word.encode()).decode())
}
_SIGNATURES_OPTIONAL = re.compile(r"gemini-[12]\b")
_SCHEMA_KEYWORDS = (
    "type format title description nullable enum default example items properties required anyOf "
    "pattern propertyOrdering minimum maximum minItems maxItems minLength maxLength "
    "minProperties maxProperties"
)


def _error(error: HttpError) -> Json:
    status = 400 if error.cause == "key" else error.status
    details: list[Json] = []
    if error.cause == "key":
        details.append({"@type": f"{_RPC}.ErrorInfo", "reason": "API_KEY_INVALID"})
    if status == 429:
        period = "PerDay" if error.cause == "quota" else "PerMinute"
        violations = [{"quotaId": f"GenerateRequests{period}PerProjectPerModel"}]
        details.append({"@type": f"{_RPC}.QuotaFailure", "violations": violations})
    if error.retry_after is not None:
        details.append({"@type": f"{_RPC}.RetryInfo", "retryDelay": f"{error.retry_after:g}s"})
    name = _STATUSES.get(status, "INTERNAL" if status >= 500 else "INVALID_ARGUMENT")
    message = explain(error, _CAUSES)
    return {"error": {"code": status, "message": message, "status": name, "details": details}}


def _whole_arguments(block: Block) -> Json | None:
    with suppress(ValueError):
        if isinstance(arguments := json.loads(block.text or "{}"), dict):
            return arguments
    return None


class GeminiEncoder(Encoder):
    """A call comes whole or not at all, so one that is cut or malformed is never sent."""

    finishes = {
        "stop": "STOP",
        "length": "MAX_TOKENS",
        "safety": "SAFETY",
        "blocked": "PROHIBITED_CONTENT",
        "pause": "CONTINUATION",
        "bad_generation": "MALFORMED_FUNCTION_CALL",
    }
    _sent_a_call = False
    _dropped_a_call = False

    @property
    def hides_reasoning(self) -> bool:
        thinking = self.seen.body.get("generationConfig", {}).get("thinkingConfig", {})
        return "gemini-" in self.seen.model and not thinking.get("includeThoughts")

    def _event(self, **fields: object) -> Json:
        return {**fields, "modelVersion": self.seen.model, "responseId": self.id}

    def _candidate(self, part: Json, **fields: object) -> Json:
        content = {"role": "model", "parts": [part]}
        return self._event(candidates=[{"content": content, "index": 0, **fields}])

    def delta(self, block: Block, chunk: str) -> Events:
        if isinstance(block.part, Reasoning):
            yield self._candidate({"text": chunk, "thought": True})
        elif not isinstance(block.part, Call):
            yield self._candidate({"text": chunk})

    def close(self, block: Block) -> Events:
        if not isinstance(block.part, Call):
            return
        if (arguments := _whole_arguments(block)) is None:
            self._dropped_a_call = True
            return
        call = {"id": block.id, "name": block.part.name}
        part: Json = {"functionCall": call | ({"args": arguments} if arguments else {})}
        if not self._sent_a_call:
            part["thoughtSignature"] = sign(self.seen)
        self._sent_a_call = True
        yield self._candidate(part)

    def finish(self, usage: Usage | None) -> Events:
        word = self.finish_word
        if word == "STOP" and self._dropped_a_call:
            word = self.finishes["bad_generation"]
        part: Json = {"text": ""}
        if not self._sent_a_call and any(block.signed for block in self.blocks):
            part["thoughtSignature"] = sign(self.seen)
        if self.reply.finish == "blocked":
            event = self._event(promptFeedback={"blockReason": word})
        elif self.reply.finish == "pause":
            event = self._candidate(part, finishReason=word, continuationToken=sign(self.seen))
        else:
            event = self._candidate(part, finishReason=word)
        if usage:
            event["usageMetadata"] = {
                "promptTokenCount": usage.total - usage.output,
                "cachedContentTokenCount": usage.cache_read,
                "candidatesTokenCount": usage.output - usage.reasoning,
                "thoughtsTokenCount": usage.reasoning,
                "totalTokenCount": usage.total,
            }
        yield event

    def error(self, error: HttpError) -> Event:
        return _error(error)


def _declarations(seen: Seen) -> list[Json]:
    tools = seen.body.get("tools", [])
    return [declared for tool in tools for declared in tool.get("functionDeclarations", [])]


def _result(given: Json) -> SeenResult:
    response = given["response"]
    value = response.get("error", response.get("output", response))
    text = value if isinstance(value, str) else json.dumps(value)
    return SeenResult(given.get("id", ""), text, "error" in response)


class Gemini(Dialect):
    encoder = GeminiEncoder

    def frame(self, event: Json) -> bytes:
        return b"data: %s\r\n\r\n" % dumps(event)

    def refusal(self, error: HttpError) -> tuple[int, dict[str, str], Json]:
        body = _error(error)
        return body["error"]["code"], {}, body

    def read(self, seen: Seen) -> None:
        instruction = seen.body.get("systemInstruction", {"parts": []})
        seen.system = "".join(part["text"] for part in instruction["parts"])
        seen.tools = [declared["name"] for declared in _declarations(seen)]
        for content in seen.body["contents"]:
            message = SeenMessage("assistant" if content.get("role") == "model" else "user")
            seen.messages.append(message)
            for part in content["parts"]:
                match part:
                    case {"functionCall": call}:
                        input = call.get("args", {})
                        message.calls.append(SeenCall(call.get("id", ""), call["name"], input))
                    case {"functionResponse": result}:
                        message.results.append(_result(result))
                    case {"text": text} if text:
                        (message.reasoning if part.get("thought") else message.texts).append(text)

    def judge(self, seen: Seen) -> None:
        require("alt=sse" in seen.path, "alt: the lab only streams server-sent events")
        require(seen.messages, "contents is not specified")
        thinking = seen.body.get("generationConfig", {}).get("thinkingConfig", {})
        require(
            not {"thinkingLevel", "thinkingBudget"} <= set(thinking),
            "Only one of thinking_budget and thinking_level can be set.",
        )
        for declared in _declarations(seen):
            require_match(r"[a-zA-Z_][a-zA-Z0-9_.:-]{0,127}", declared["name"], "function name")
            require(
                not {"parameters", "parametersJsonSchema"} <= set(declared),
                "Only one of parameters and parameters_json_schema can be set.",
            )
            _judge_schema(declared.get("parameters", {}))
        for call in seen.calls:
            require(call.name, "function_call.name: Name cannot be empty.")
            require(isinstance(call.input, dict), "function_call.args must be an object")
        _judge_turns(seen.body["contents"])
        _judge_signatures(seen)


def _judge_schema(schema: Json) -> None:
    require_known(schema, _SCHEMA_KEYWORDS, "Invalid JSON payload received at parameters")
    require(isinstance(schema.get("type", ""), str), "parameters: `type` cannot be a list")
    inner = [*schema.get("properties", {}).values(), *schema.get("anyOf", [])]
    for child in inner + ([schema["items"]] if "items" in schema else []):
        _judge_schema(child)


def _named(content: Json, kind: str) -> list[tuple[str, str]]:
    found = (part[kind] for part in content["parts"] if kind in part)
    return sorted((item["name"], item.get("id", "")) for item in found)


def _judge_turns(contents: list[Json]) -> None:
    before: Json = {"role": "model", "parts": []}
    for content in contents:
        require_known(content, "role parts", "Invalid JSON payload received at contents")
        require_match("user|model", content.get("role", "user"), "role")
        require(content["parts"], "contents.parts must not be empty.")
        require(
            not _named(content, "functionCall") or before.get("role") != "model",
            "A function call turn must come immediately after a user or function response turn.",
        )
        _require_responses(before, content)
        # Vertex gives this misleading error for any other part beside a function's response.
        require(len(_named(content, "functionResponse")) in (0, len(content["parts"])), _MODEL_LAST)
        before = content
    _require_responses(before, {"parts": []})
    require(before.get("role") != "model", _MODEL_LAST)


def _require_responses(before: Json, content: Json) -> None:
    asked, answered = _named(before, "functionCall"), _named(content, "functionResponse")
    require(asked == answered, f"Expected function responses for {asked}, but found {answered}.")


def _judge_signatures(seen: Seen) -> None:
    prompts = [i for i, m in enumerate(seen.messages) if m.role == "user" and m.texts]
    for index, content in enumerate(seen.body["contents"]):
        for part in content["parts"]:
            if (given := part.get("thoughtSignature")) is not None:
                require(
                    given in _PLACEHOLDERS or is_signed(seen, given), "Corrupted thought signature."
                )
        calls = [part for part in content["parts"] if "functionCall" in part]
        if calls and index > max(prompts, default=-1):
            require(
                "thoughtSignature" in calls[0] or _SIGNATURES_OPTIONAL.search(seen.model),
                f"Function call is missing a thought_signature in contents[{index}].",
            )
