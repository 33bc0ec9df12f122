"""Gemini, on Google's own API and on Vertex."""

import json
import re
from typing import Any

from msgspec import Struct

from sessions_app.config.schema import Provider
from sessions_app.values import Failure, Usage
from sessions_app.vocabulary import Ending, ErrorKind, PartType
from workers.providers.assembler import Assembler, OpenPart
from workers.providers.decoders.base import DONE, Decoder, stream_error
from workers.providers.errors import garbled
from workers.providers.reply import Extras
from workers.providers.wire_json import Json, Shape, count, dig

BLOCKS = (
    "SAFETY",
    "RECITATION",
    "LANGUAGE",
    "BLOCKLIST",
    "PROHIBITED_CONTENT",
    "SPII",
    "MODEL_ARMOR",
    "ESCALATION",
    "IMAGE_SAFETY",
    "IMAGE_PROHIBITED_CONTENT",
    "IMAGE_RECITATION",
)
BAD_GENERATIONS = ("MALFORMED_FUNCTION_CALL", "UNEXPECTED_TOOL_CALL", "MALFORMED_RESPONSE")
_PATH_STEP = re.compile(r"""\.([^.\[]+)|\[(\d{1,9})\]|\[['"](.*?)['"]\]""")


class PartialArgument(Struct, rename="camel"):
    json_path: str = ""
    string_value: str | None = None
    number_value: int | float | None = None
    bool_value: bool | None = None


class FunctionCall(Struct, rename="camel"):
    id: str | None = None
    name: str | None = None
    args: Any = None
    partial_args: list[PartialArgument] = []
    will_continue: bool | None = None


class Part(Struct, rename="camel"):
    text: str | None = None
    thought: bool | None = None
    thought_signature: str | None = None
    function_call: FunctionCall | None = None


class Content(Struct):
    parts: list[Part] | None = None


class Candidate(Struct, rename="camel"):
    index: int | None = None
    content: Content | None = None
    finish_reason: str | None = None
    finish_message: str | None = None
    continuation_token: str | None = None
    grounding_metadata: Any = None


class Event(Struct, rename="camel"):
    candidates: list[Candidate] | None = None
    prompt_feedback: Json | None = None
    usage_metadata: Json | None = None
    error: Any = None


EVENT = Shape(Event)


class GeminiDecoder(Decoder):
    STOP_REASONS = {
        "STOP": Ending.STOP,
        "MAX_TOKENS": Ending.LENGTH,
        "TOO_MANY_TOOL_CALLS": Ending.LENGTH,
        "CONTINUATION": Ending.CONTINUE,
        **dict.fromkeys(BLOCKS, Ending.SAFETY),
        **dict.fromkeys(BAD_GENERATIONS, Ending.BAD_GENERATION),
        "MISSING_THOUGHT_SIGNATURE": Failure(ErrorKind.INVALID_REQUEST),
        "PUP_LIMITED_DISABLED": Failure(ErrorKind.AUTH),
    }

    def __init__(self, assembler: Assembler, provider: Provider) -> None:
        super().__init__(assembler, provider)
        self._prompt_blocked = self._searched = False
        # Parts have no index here. A run of text of one type is one part, until it is signed.
        self._key = 0
        self._run: PartType | None = None
        self._streaming: tuple[OpenPart, Json] | None = None
        self._calls_seen: set[str] = set()

    def feed(self, name: str, data: bytes) -> None:
        if data == DONE or (name not in ("", "error") and not data.startswith(b"{")):
            return
        if name == "error" or (data.startswith(b"[") and b'"error"' in data):
            raise stream_error(data)
        event = EVENT.read(data)
        if any(counter.endswith("TokenCount") for counter in event.usage_metadata or ()):
            self.counters = event.usage_metadata or {}
            self.service_tier = self.counters.get("serviceTier") or self.counters.get("trafficType")
        if event.error:
            raise stream_error(data)
        if reason := dig(event.prompt_feedback, "blockReason"):
            self._prompt_blocked, self.raw_finish = True, str(reason)
            self.finish_detail = str(dig(event.prompt_feedback, "blockReasonMessage") or "")
        for candidate in event.candidates or ():
            if not candidate.index:
                self._candidate(candidate)

    def outcome(self) -> Ending | Failure:
        return Ending.SAFETY if self._prompt_blocked else super().outcome()

    def usage(self) -> Usage:
        counters = self.counters
        read = count(counters, "cachedContentTokenCount")
        thoughts = count(counters, "thoughtsTokenCount")
        fresh = max(count(counters, "promptTokenCount") - read, 0)
        return Usage(
            input=fresh + count(counters, "toolUsePromptTokenCount"),
            cache_read=read,
            output=count(counters, "candidatesTokenCount") + thoughts,
            reasoning=thoughts,
        )

    def extras(self) -> Extras:
        # Grounding is billed by the prompt or by the query, and only past a free allowance.
        return Extras(unlisted=self._searched)

    def _candidate(self, candidate: Candidate) -> None:
        self._searched |= bool(dig(candidate.grounding_metadata, "webSearchQueries"))
        for part in (candidate.content and candidate.content.parts) or ():
            if part.function_call:
                self._call(part.function_call, part.thought_signature)
            else:
                self._text(part)
        self.raw_finish = candidate.finish_reason or self.raw_finish
        self.finish_detail = candidate.finish_message or self.finish_detail
        if candidate.continuation_token and candidate.finish_reason == "CONTINUATION":
            self.carry["continuation_token"] = candidate.continuation_token

    def _text(self, part: Part) -> None:
        kind = PartType.REASONING if part.thought else PartType.TEXT
        if part.text is None:
            # The work of a hosted tool, whose signature is of no use without it.
            self.out.progressed()
            return
        if kind is not self._run and (part.text or part.thought_signature):
            self._key, self._run = self._key + 1, kind
        self.out.add_text(self._key, kind, part.text)
        if part.thought_signature:
            replay = {"signature": part.thought_signature, "thought": bool(part.thought)}
            self.out.sign(self._key, replay)
            self._run = None

    def _call(self, given: FunctionCall, signature: str | None) -> None:
        if given.name or self._streaming is None:
            if self._is_repeat(given) or given == FunctionCall():
                return
            self._key, self._run = self._key + 1, None
            self._streaming = self.out.call(self._key, given.id, given.name), {}
        call, so_far = self._streaming
        if given.id:
            call.draft.replay["has_id"] = True
        if signature:
            call.draft.replay["signature"] = signature
        for argument in given.partial_args:
            _apply(so_far, argument)
        self.out.progressed()
        call.cut = bool(given.will_continue)
        if not call.cut:
            call.closed, self._streaming = True, None
            self.out.add_arguments(call, json.dumps(so_far if given.args is None else given.args))

    def _is_repeat(self, given: FunctionCall) -> bool:
        """Only an id shows it: a model may well ask for the same thing twice."""
        if not given.id or given.will_continue:
            return False
        identity = json.dumps([given.id, given.name, given.args])
        seen = identity in self._calls_seen
        self._calls_seen.add(identity)
        return seen


def _apply(arguments: Json, argument: PartialArgument) -> None:
    """Put one streamed value at its path. The pieces of a string add up."""
    steps = [
        int(position) if position else name or quoted
        for name, position, quoted in _PATH_STEP.findall(argument.json_path)
    ]
    holder: Any = arguments
    try:
        for step, following in zip(steps, [*steps[1:], None], strict=True):
            blank: Any = {int: [], str: {}}.get(type(following))
            if isinstance(step, str):
                holder.setdefault(step, blank)
            elif step == len(holder):
                holder.append(blank)
            if following is not None:
                holder = holder[step]
            elif argument.string_value is not None:
                holder[step] = (holder[step] or "") + argument.string_value
            else:
                number = argument.number_value
                holder[step] = argument.bool_value if number is None else number
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise garbled(f"A streamed argument does not fit at {argument.json_path}.") from error
