"""Amazon Bedrock ConverseStream."""

import base64
from collections.abc import Callable
from typing import Any

from msgspec import Struct, field

from sessions_app.config.schema import Provider
from sessions_app.values import Usage
from sessions_app.vocabulary import Ending, PartType
from workers.providers.assembler import Assembler
from workers.providers.decoders import billing
from workers.providers.decoders.base import LINGER_SECONDS, Decoder, stream_error
from workers.providers.errors import out_of_order
from workers.providers.reply import Extras
from workers.providers.wire_json import Json, Shape, count, dig

# The usage comes after the terminal, in an event of its own.
METADATA_SECONDS = 5.0


class ToolUse(Struct, rename="camel"):
    tool_use_id: str | None = None
    name: str | None = None
    type: str | None = None
    input: str | None = None


class Reasoning(Struct, rename="camel"):
    text: str | None = None
    signature: str | None = None
    redacted_content: bytes | None = None


class Content(Struct, rename="camel"):
    text: str | None = None
    tool_use: ToolUse | None = None
    reasoning_content: Reasoning | None = None


class Event(Struct, rename="camel"):
    content_block_index: int = 0
    start: Content = field(default_factory=Content)
    delta: Content = field(default_factory=Content)
    stop_reason: str | None = None
    usage: Json | None = None
    service_tier: Any = None
    performance_config: Any = None


EVENT = Shape(Event)


class BedrockDecoder(Decoder):
    STOP_REASONS = {
        "end_turn": Ending.STOP,
        "stop_sequence": Ending.STOP,
        "tool_use": Ending.STOP,
        "max_tokens": Ending.LENGTH,
        "model_context_window_exceeded": Ending.CONTEXT_FULL,
        "guardrail_intervened": Ending.SAFETY,
        "content_filtered": Ending.SAFETY,
        "malformed_model_output": Ending.BAD_GENERATION,
        "malformed_tool_use": Ending.BAD_GENERATION,
    }

    def __init__(self, assembler: Assembler, provider: Provider) -> None:
        super().__init__(assembler, provider)
        self._begun = self._used_hosted_tool = False
        self._latency: object = None
        self._started: set[int] = set()
        self._handlers: dict[str, Callable[[Event], None]] = {
            "messageStart": self._message_start,
            "contentBlockStart": self._block_start,
            "contentBlockDelta": self._block_delta,
            "contentBlockStop": self._block_stop,
            "messageStop": self._message_stop,
            "metadata": self._metadata,
        }

    def feed(self, name: str, data: bytes) -> None:
        if name == "error":
            raise stream_error(data)
        if name not in self._handlers:
            return
        if self.raw_finish and name in ("contentBlockStart", "contentBlockDelta"):
            raise out_of_order(f"{name} came after messageStop.")
        self._handlers[name](EVENT.read(data))
        self._begun = True
        if self.raw_finish:
            self.linger = LINGER_SECONDS if self.counters else METADATA_SECONDS

    def usage(self) -> Usage:
        counters = self.counters
        given, output = count(counters, "inputTokens"), count(counters, "outputTokens")
        read = count(counters, "cacheReadInputTokens")
        written = count(counters, "cacheWriteInputTokens")
        # Some models count the cache inside the input, which only their total shows.
        if count(counters, "totalTokens") == given + output and given >= read + written:
            given -= read + written
        return Usage(given, read, written, output)

    def extras(self) -> Extras:
        details = self.counters.get("cacheDetails")
        writes = details if isinstance(details, list) else []
        for_an_hour = sum(count(each, "inputTokens") for each in writes if dig(each, "ttl") == "1h")
        return Extras(cache_write_1h=for_an_hour, unlisted=self._used_hosted_tool)

    def tiers(self) -> dict[str, str]:
        return billing.special_tiers(service_tier=self.service_tier, latency=self._latency)

    def _message_start(self, event: Event) -> None:
        if self._begun:
            raise out_of_order("messageStart came twice or late.")
        self.out.progressed()

    def _block_start(self, event: Event) -> None:
        index, use = event.content_block_index, event.start.tool_use
        if index in self._started:
            raise out_of_order(f"Block {index} started twice.")
        self._started.add(index)
        if use and use.type != "server_tool_use":
            self.out.call((index, PartType.TOOL), use.tool_use_id, use.name)
        else:
            self._used_hosted_tool |= use is not None
            self.out.progressed()

    def _block_delta(self, event: Event) -> None:
        index, delta = event.content_block_index, event.delta
        if delta.text is not None:
            self.out.add_text((index, PartType.TEXT), PartType.TEXT, delta.text)
        elif delta.reasoning_content:
            self._reasoning((index, PartType.REASONING), delta.reasoning_content)
        elif delta.tool_use:
            call = self.out.get((index, PartType.TOOL))
            if index not in self._started or (call and call.closed):
                raise out_of_order(f"Arguments came for block {index}, which is not open.")
            if call:
                self.out.add_arguments(call, delta.tool_use.input)
            else:
                self.out.progressed()
        else:
            self.out.progressed()

    def _reasoning(self, key: tuple[int, PartType], delta: Reasoning) -> None:
        self.out.add_text(key, PartType.REASONING, delta.text)
        if delta.signature:
            self.out.sign(key, {"signature": delta.signature})
        if delta.redacted_content:
            part = self.out.get(key)
            before = base64.b64decode(part.draft.replay.get("redacted", "")) if part else b""
            whole = base64.b64encode(before + delta.redacted_content).decode()
            self.out.sign(key, {"redacted": whole})

    def _block_stop(self, event: Event) -> None:
        self.out.thinking = None
        if call := self.out.get((event.content_block_index, PartType.TOOL)):
            call.closed = True

    def _message_stop(self, event: Event) -> None:
        self.raw_finish = self.raw_finish or event.stop_reason or None

    def _metadata(self, event: Event) -> None:
        self.counters = event.usage or self.counters
        self.service_tier = dig(event.service_tier, "type")
        self._latency = dig(event.performance_config, "latency")
