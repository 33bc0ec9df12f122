"""OpenAI Chat Completions, and the servers that imitate it."""

from itertools import groupby
from typing import Any

from msgspec import Struct

from sessions_app.config.schema import Provider
from sessions_app.values import Failure, Usage
from sessions_app.vocabulary import Ending, ErrorKind, PartType
from workers.providers import limits
from workers.providers.assembler import Assembler
from workers.providers.decoders.base import (
    DONE,
    LINGER_SECONDS,
    Decoder,
    Meanings,
    openai_usage,
    stream_error,
)
from workers.providers.decoders.chat_calls import Calls, Fragment, Function
from workers.providers.errors import ProviderError, classify
from workers.providers.reply import Extras
from workers.providers.wire_json import Json, Shape, dig

TEXT, REASONING, REFUSAL = PartType.TEXT, PartType.REASONING, PartType.REFUSAL
SERVER_FAULT = Failure(ErrorKind.UNAVAILABLE, transient=True)


class Piece(Struct):
    text: str | None = None
    thinking: "list[Piece] | str | None" = None


class Detail(Struct):
    """A fragment of OpenRouter's form of reasoning."""

    type: str = ""
    index: int | None = None
    id: str | None = None
    format: str | None = None
    text: str | None = None
    summary: str | None = None
    signature: str | None = None
    data: str | None = None


class Delta(Struct):
    content: str | list[Piece] | None = None
    refusal: str | None = None
    reasoning_content: str | None = None
    reasoning: str | None = None
    reasoning_details: list[Detail] | None = None
    tool_calls: list[Fragment] | None = None
    function_call: Function | None = None
    executed_tools: Any = None


class Choice(Struct):
    index: int | None = None
    delta: Delta | None = None
    finish_reason: str | None = None
    error: Any = None


class Chunk(Struct):
    choices: list[Choice] | None = None
    usage: Json | None = None
    x_groq: Any = None
    error: Any = None
    object: str | None = None
    service_tier: Any = None


CHUNK = Shape(Chunk)


def _all(meaning: Ending | Failure, stop_reasons: str) -> Meanings:
    return dict.fromkeys(stop_reasons.split(), meaning)


class ChatDecoder(Decoder):
    # Gateways pass on the words of the servers behind them.
    STOP_REASONS = {
        **_all(Ending.STOP, "stop tool_calls function_call tool_call tool_use complete"),
        **_all(Ending.STOP, "end_turn stop_sequence eos eos_token"),
        **_all(Ending.LENGTH, "length max_tokens max_output_tokens"),
        **_all(Ending.CONTEXT_FULL, "model_length model_context_window_exceeded"),
        **_all(Ending.CONTINUE, "pause_turn"),
        **_all(Ending.SAFETY, "content_filter content_filtered guardrail_intervened refusal"),
        **_all(Ending.SAFETY, "sensitive safety recitation prohibited_content error_toxic"),
        **_all(Ending.BAD_GENERATION, "malformed_function_call function_call_filter"),
        **_all(SERVER_FAULT, "error abort aborted network_error insufficient_system_resource"),
        "repetition": Failure(ErrorKind.LIMIT, sentence=limits.REPEATING),
    }

    def __init__(self, assembler: Assembler, provider: Provider) -> None:
        super().__init__(assembler, provider)
        self._calls = Calls(assembler)
        self._details: list[Detail] = []
        self._begun = self._used_hosted_tool = False

    def feed(self, name: str, data: bytes) -> None:
        if name == "error":
            raise stream_error(data)
        if data == DONE:
            self.linger = LINGER_SECONDS
            return
        if name and not data.startswith(b"{"):
            return
        chunk = CHUNK.read(data)
        usage = chunk.usage or (chunk.x_groq and dig(chunk.x_groq, "usage"))
        if usage:
            self.counters = usage
        self.service_tier = chunk.service_tier or self.service_tier
        for choice in chunk.choices or ():
            if not choice.index:
                self._choice(choice)
        if chunk.error or chunk.object == "error":
            raise stream_error(data)

    def usage(self) -> Usage:
        return openai_usage(self.counters, "prompt_tokens", "completion_tokens")

    def extras(self) -> Extras:
        return Extras(unlisted=self._used_hosted_tool)

    def outcome(self) -> Ending | Failure:
        details = _joined(self._details)
        if any("signature" in detail or "data" in detail for detail in details):
            self.out.sign(REASONING, {"details": details})
        if self.raw_finish is None and self.linger is not None and self.provider.lenient_finish:
            return Ending.STOP
        return super().outcome()

    def meaning(self, stop_reason: str) -> Ending | Failure:
        # Gemini's Chat endpoint adds its own reason, as in "content_filter: OTHER".
        return super().meaning(stop_reason.partition(":")[0].lower())

    def _choice(self, choice: Choice) -> None:
        if not self._begun:
            self._begun = True
            self.out.progressed()
        if choice.delta:
            self._delta(choice.delta)
        # A closing chunk that says "stop" does not undo an earlier, worse reason.
        if choice.finish_reason and self.meaning(self.raw_finish or "stop") is Ending.STOP:
            self.raw_finish = choice.finish_reason
        if choice.error:
            raise ProviderError(classify({"error": choice.error}))

    def _delta(self, delta: Delta) -> None:
        if delta.reasoning_content or delta.reasoning or delta.reasoning_details:
            self._reasoning(delta)
        if isinstance(delta.content, list):
            for piece in delta.content:
                self.out.add_text(REASONING, REASONING, _flat(piece.thinking))
                self.out.add_text(TEXT, TEXT, piece.text)
        else:
            self.out.add_text(TEXT, TEXT, delta.content)
        if delta.refusal:
            self.out.add_text(REFUSAL, REFUSAL, delta.refusal)
        for fragment in delta.tool_calls or ():
            self._calls.take(fragment)
        if delta.function_call:
            self._calls.take(Fragment(function=delta.function_call))
        if delta.executed_tools:
            self._used_hosted_tool = True
            self.out.progressed()

    def _reasoning(self, delta: Delta) -> None:
        details = delta.reasoning_details or []
        self._details += details
        # Servers say the same thing in several of these fields.
        text = delta.reasoning_content or delta.reasoning
        text = text or "".join(detail.text or detail.summary or "" for detail in details)
        self.out.add_text(REASONING, REASONING, text)
        part = self.out.get(REASONING)
        if part and delta.reasoning_content:
            part.draft.replay["field"] = "reasoning_content"
        elif not text:
            self.out.progressed()


def _flat(thinking: list[Piece] | str | None) -> str | None:
    if isinstance(thinking, list):
        return "".join(piece.text or "" for piece in thinking)
    return thinking


def _joined(fragments: list[Detail]) -> list[Json]:
    """Put each streamed detail back together, as the server wants it returned."""
    details = []
    for _, group in groupby(fragments, lambda each: (each.type, each.index, each.data)):
        run = list(group)
        detail: Json = {}
        for field in Detail.__struct_fields__:
            values = [value for each in run if (value := getattr(each, field)) not in (None, "")]
            if values:
                detail[field] = "".join(values) if field in ("text", "summary") else values[-1]
        details.append(detail)
    return details
