"""Anthropic Messages."""

import json
from collections.abc import Callable
from typing import Any

from msgspec import Struct, field

from sessions_app.config.schema import Provider
from sessions_app.text import storable
from sessions_app.values import Usage
from sessions_app.vocabulary import Ending, PartType
from workers.providers.assembler import LABEL_LENGTH, Assembler
from workers.providers.decoders import billing
from workers.providers.decoders.base import LINGER_SECONDS, Decoder, event_type, stream_error
from workers.providers.errors import out_of_order
from workers.providers.reply import Charge, Extras
from workers.providers.wire_json import Json, Shape, count, dig


class Block(Struct):
    """A block's start or one of its deltas, or the delta that ends the message."""

    type: str = ""
    text: str | None = None
    thinking: str | None = None
    signature: str | None = None
    partial_json: str | None = None
    data: Any = None
    id: str | None = None
    name: str | None = None
    input: Any = None
    stop_reason: str | None = None
    stop_details: Any = None


class Event(Struct):
    index: int = 0
    content_block: Block = field(default_factory=Block)
    delta: Block = field(default_factory=Block)
    incomplete: bool | None = None
    message: Json | None = None
    usage: Json | None = None


EVENT = Shape(Event)


class AnthropicDecoder(Decoder):
    STOP_REASONS = {
        "end_turn": Ending.STOP,
        "stop_sequence": Ending.STOP,
        "tool_use": Ending.STOP,
        "max_tokens": Ending.LENGTH,
        "server_timeout": Ending.LENGTH,
        "model_context_window_exceeded": Ending.CONTEXT_FULL,
        "pause_turn": Ending.CONTINUE,
        "compaction": Ending.CONTINUE,
        "refusal": Ending.SAFETY,
        "schema_enforcement_failed": Ending.BAD_GENERATION,
    }

    def __init__(self, assembler: Assembler, provider: Provider) -> None:
        super().__init__(assembler, provider)
        self._begun = self._output_counted = False
        self._blocks_started = 0
        self._lowest_free_index = 0
        # By index: the part's key, which unlike the index is never reused, and the block's type.
        self._open: dict[int, tuple[int, str]] = {}
        self._inputs_given: set[int] = set()
        self._handlers: dict[str, Callable[[Event], None]] = {
            "message_start": self._message_start,
            "content_block_start": self._block_start,
            "content_block_delta": self._block_delta,
            "content_block_stop": self._block_stop,
            "message_delta": self._message_delta,
            "message_stop": self._message_stop,
        }

    def feed(self, name: str, data: bytes) -> None:
        kind = event_type(name, data, self._handlers)
        if kind == "error":
            raise stream_error(data)
        if kind not in self._handlers:
            return
        if self.linger is not None and kind != "message_stop":
            raise out_of_order(f"{kind} came after message_stop.")
        if self._begun == (kind == "message_start"):
            raise out_of_order(f"{kind} came {'twice' if self._begun else 'before message_start'}.")
        self._handlers[kind](EVENT.read(data))

    def reached_terminal(self) -> bool:
        return self.linger is not None

    def usage(self) -> Usage:
        return _usage(self.counters)

    def charges(self) -> list[Charge]:
        """The totals, and each iteration that they leave out."""
        if not self.counters:
            return []
        answered = self._iterations("fallback_message")
        extra = self._iterations("compaction", "advisor_message")
        if answered:
            # An attempt that was declined before any output is free.
            tried = self._iterations("message") + answered[:-1]
            extra += [each for each in tried if count(each, "output_tokens")]
        total = Charge(self.usage(), _model(answered[-1]) if answered else "", self.extras())
        return [total, *(Charge(_usage(each), _model(each), _extras(each)) for each in extra)]

    def extras(self) -> Extras:
        return _extras(self.counters)

    def tiers(self) -> dict[str, str]:
        names = ("service_tier", "speed", "inference_geo")
        return billing.special_tiers(**{name: self.counters.get(name) for name in names})

    def counted_to_the_end(self) -> bool:
        return self._output_counted and self.raw_finish is not None

    def context_tokens(self) -> int | None:
        passes = self._iterations("message", "fallback_message")
        return _usage(passes[-1]).total if passes else super().context_tokens()

    def _iterations(self, *kinds: str) -> list[Json]:
        listed = self.counters.get("iterations")
        if not isinstance(listed, list):
            return []
        return [each for each in listed if dig(each, "type") in kinds]

    def _count(self, usage: Any) -> None:
        if isinstance(usage, dict):
            self.counters |= {name: value for name, value in usage.items() if value is not None}

    def _message_start(self, event: Event) -> None:
        self._begun = True
        self._count(dig(event.message, "usage"))
        self.out.progressed()

    def _block_start(self, event: Event) -> None:
        if event.index < self._lowest_free_index or event.index in self._open:
            raise out_of_order(f"Block {event.index} started twice or out of order.")
        self._lowest_free_index = event.index + 1
        self._blocks_started += 1
        block, key = event.content_block, self._blocks_started
        self._open[event.index] = key, block.type
        self.out.progressed()
        self.out.thinking = key if block.type in ("thinking", "redacted_thinking") else None
        if block.type == "tool_use":
            call = self.out.call(key, block.id, block.name)
            if block.input:
                self._inputs_given.add(key)
                self.out.add_arguments(call, json.dumps(block.input))
        elif block.type == "redacted_thinking" and isinstance(block.data, str):
            self.out.sign(key, {"redacted": block.data})
        else:
            self._content(key, block.type, block)

    def _block_delta(self, event: Event) -> None:
        if event.index not in self._open:
            raise out_of_order(f"A delta came for block {event.index}, which is not open.")
        self._content(*self._open[event.index], event.delta)

    def _content(self, key: int, kind: str, block: Block) -> None:
        if kind == "text":
            self.out.add_text(key, PartType.TEXT, block.text)
        elif kind == "thinking":
            self.out.add_text(key, PartType.REASONING, block.thinking)
            if block.signature:
                self.out.sign(key, {"signature": block.signature})
        elif kind == "tool_use":
            call = self.out.call(key)
            if block.partial_json and key in self._inputs_given:
                self._inputs_given.remove(key)
                call.pieces.clear()
            self.out.add_arguments(call, block.partial_json)
        else:
            self.out.progressed()

    def _block_stop(self, event: Event) -> None:
        if event.index >= self._lowest_free_index:
            raise out_of_order(f"Block {event.index} stopped before it started.")
        key, _ = self._open.pop(event.index, (None, ""))
        self.out.thinking = None
        part = self.out.get(key)
        if part:
            part.closed, part.cut = True, bool(event.incomplete)
            if part.cut:
                part.draft.replay.clear()
        if event.incomplete:
            # The fallback block that follows takes this index again.
            self._lowest_free_index = event.index

    def _message_delta(self, event: Event) -> None:
        self._count(event.usage)
        self._output_counted |= dig(event.usage, "output_tokens") is not None
        self.raw_finish = event.delta.stop_reason or self.raw_finish
        self.finish_detail = str(dig(event.delta.stop_details, "category") or self.finish_detail)
        self.out.progressed()

    def _message_stop(self, event: Event) -> None:
        self.linger = LINGER_SECONDS


def _usage(counters: Json) -> Usage:
    return Usage(
        input=count(counters, "input_tokens"),
        cache_read=count(counters, "cache_read_input_tokens"),
        cache_write=count(counters, "cache_creation_input_tokens"),
        output=count(counters, "output_tokens"),
        reasoning=count(counters, "output_tokens_details", "thinking_tokens"),
    )


def _extras(counters: Json) -> Extras:
    return Extras(
        cache_write_1h=count(counters, "cache_creation", "ephemeral_1h_input_tokens"),
        web_searches=count(counters, "server_tool_use", "web_search_requests"),
    )


def _model(iteration: Json) -> str:
    return storable(str(iteration.get("model") or ""))[:LABEL_LENGTH]
