"""OpenAI Responses. The events are the same over SSE and over a WebSocket."""

from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any

from msgspec import Struct, field

from sessions_app.config.schema import Provider
from sessions_app.text import storable
from sessions_app.values import Failure, Usage
from sessions_app.vocabulary import Ending, ErrorKind, PartType
from workers.providers.assembler import Assembler
from workers.providers.decoders.base import (
    LINGER_SECONDS,
    Decoder,
    event_type,
    openai_usage,
    stream_error,
)
from workers.providers.decoders.responses_items import CALL, MESSAGE, THOUGHT, Item, Slots
from workers.providers.errors import classify
from workers.providers.reply import Extras
from workers.providers.wire_json import Json, Shape, count, dig

TEXT, REASONING, REFUSAL = PartType.TEXT, PartType.REASONING, PartType.REFUSAL
UNLISTED_TOOLS = ("code_interpreter_call", "image_generation_call", "shell_call")


class Response(Struct):
    status: str | None = None
    output: list[Item] | None = None
    usage: Json | None = None
    error: Any = None
    incomplete_details: Any = None
    service_tier: Any = None


class Event(Struct):
    output_index: int | None = None
    item_id: str | None = None
    summary_index: int = 0
    delta: str | None = None
    text: str | None = None
    refusal: str | None = None
    arguments: str | None = None
    item: Item = field(default_factory=Item)
    response: Response = field(default_factory=Response)


EVENT = Shape(Event)


class ResponsesDecoder(Decoder):
    STOP_REASONS = {
        "completed": Ending.STOP,
        "max_output_tokens": Ending.LENGTH,
        "max_tokens": Ending.LENGTH,
        "length": Ending.LENGTH,
        "max_messages": Ending.LENGTH,
        "reasoning_deadline_exceeded": Ending.LENGTH,
        "steered": Ending.CONTINUE,
        "content_filter": Ending.SAFETY,
        "incomplete": Failure(ErrorKind.INCOMPLETE),
        "cancelled": Failure(ErrorKind.INCOMPLETE),
        "failed": Failure(ErrorKind.UNAVAILABLE, transient=True),
    }

    def __init__(self, assembler: Assembler, provider: Provider) -> None:
        super().__init__(assembler, provider)
        self._slots = Slots()
        self._billed_items: Counter[str] = Counter()
        self._failure: Failure | None = None
        handlers: dict[str, Callable[[Event], None]] = {
            "output_item.added": self._item_added,
            "output_item.done": self._item_done,
            "function_call_arguments.delta": self._arguments,
            "function_call_arguments.done": self._arguments,
        }
        for stage in ("delta", "done"):
            handlers |= {
                f"output_text.{stage}": partial(self._words, MESSAGE, TEXT),
                f"refusal.{stage}": partial(self._words, MESSAGE, REFUSAL),
                f"reasoning_text.{stage}": partial(self._words, THOUGHT, REASONING),
                f"reasoning_summary_text.{stage}": self._summary,
            }
        for status in ("completed", "incomplete", "failed", "cancelled"):
            handlers[status] = partial(self._terminal, status)
        self._handlers = {f"response.{name}": handler for name, handler in handlers.items()}

    def feed(self, name: str, data: bytes) -> None:
        if self.raw_finish is not None:
            return
        kind = event_type(name, data, self._handlers)
        if kind == "error":
            # A response.failed may follow, with the usage.
            self._failure = self._failure or stream_error(data).failure
            self.linger = LINGER_SECONDS
        elif handler := self._handlers.get(kind):
            handler(EVENT.read(data))
        elif kind.startswith("response.") and kind != "response.in_progress":
            self.out.progressed()

    def outcome(self) -> Ending | Failure:
        return self._failure or super().outcome()

    def usage(self) -> Usage:
        return openai_usage(self.counters, "input_tokens", "output_tokens")

    def extras(self) -> Extras:
        items, writes = self._billed_items, ("input_tokens_details", "cache_write_tokens_details")
        kept_long = count(self.counters, *writes, "ttl_12h_tokens")
        return Extras(
            web_searches=items["web_search_call"],
            file_searches=items["file_search_call"],
            unlisted=bool(kept_long) or any(items[tool] for tool in UNLISTED_TOOLS),
        )

    def _words(self, item_type: str, kind: PartType, event: Event) -> None:
        slot = self._slots.streamed(item_type, event.output_index, event.item_id)
        self._stream((slot, kind), kind, event)

    def _summary(self, event: Event) -> None:
        slot = self._slots.streamed(THOUGHT, event.output_index, event.item_id)
        self._stream((slot, event.summary_index), REASONING, event)

    def _stream(self, key: tuple[int, object], kind: PartType, event: Event) -> None:
        if event.delta is None:
            self._complete(key, kind, event.text or event.refusal or "")
        else:
            self.out.add_text(key, kind, event.delta)

    def _complete(self, key: tuple[int, object], kind: PartType, final: str) -> None:
        """Add whatever the deltas left out. What was shown is never taken back."""
        shown = self.out.as_sent(key)
        if storable(final).startswith(shown):
            self.out.add_text(key, kind, final[len(shown) :])

    def _arguments(self, event: Event) -> None:
        slot = self._slots.streamed(CALL, event.output_index, event.item_id)
        call = self.out.call(slot)
        if event.delta is None:
            call.closed = True
            call.pieces = [event.arguments] if event.arguments else call.pieces
        elif not call.closed:
            self.out.add_arguments(call, event.delta)

    def _item_added(self, event: Event) -> None:
        item = event.item
        slot = self._slots.streamed(item.type, event.output_index, item.id, item.call_id, new=True)
        self.out.progressed()
        self.out.thinking = (slot, 0) if item.type == THOUGHT else None
        if item.type == CALL:
            self.out.call(slot, item.call_id, item.name)

    def _item_done(self, event: Event) -> None:
        item = event.item
        self.out.progressed()
        self._reconcile(
            self._slots.streamed(item.type, event.output_index, item.id, item.call_id), item
        )
        self.out.thinking = None

    def _reconcile(self, slot: int, item: Item) -> None:
        if item.type == CALL:
            call = self.out.call(slot, item.call_id, item.name)
            call.closed, call.cut = True, call.cut or item.status == "incomplete"
            if item.arguments and isinstance(item.arguments, str):
                call.pieces = [item.arguments]
        elif item.type == MESSAGE:
            self._complete((slot, TEXT), TEXT, "".join(_texts(item.content, "text")))
            self._complete((slot, REFUSAL), REFUSAL, "".join(_texts(item.content, "refusal")))
            if item.phase and self.out.get((slot, TEXT)):
                self.out.sign((slot, TEXT), {"phase": item.phase})
        elif item.type == THOUGHT:
            self._reasoning(slot, item)

    def _reasoning(self, slot: int, item: Item) -> None:
        summary, content = _texts(item.summary, "text"), "".join(_texts(item.content, "text"))
        first, raw = (slot, 0), (slot, REASONING)
        # Some servers stream under one of the two names and finish under the other.
        if not self.out.get(raw):
            for position, text in enumerate(summary):
                self._complete((slot, position), REASONING, text)
        if not self.out.get(first):
            self._complete(raw, REASONING, content)
        key = raw if self.out.get(raw) else first
        part = self.out.get(key)
        if item.encrypted_content and not (part and part.draft.replay):
            replay = {"id": item.id, "encrypted": item.encrypted_content, "summary": summary}
            self.out.sign(key, replay)

    def _terminal(self, status: str, event: Event) -> None:
        response = event.response
        if response.status in ("queued", "in_progress"):
            return
        taken: set[int] = set()
        for position, item in enumerate(response.output or ()):
            slot = self._slots.listed(position, item, taken)
            taken.add(slot)
            self._reconcile(slot, item)
            # Opening a page that a search found is free.
            if dig(item.action, "type") not in ("open_page", "find_in_page"):
                self._billed_items[item.type] += 1
        if status == "completed":
            status = response.status or status
        self.raw_finish = str(dig(response.incomplete_details, "reason") or status)
        self.counters, self.service_tier = response.usage or {}, response.service_tier
        self.linger = LINGER_SECONDS
        if response.error and not self._failure:
            self._failure = classify({"error": response.error})


def _texts(pieces: Any, name: str) -> list[str]:
    found = (dig(piece, name) for piece in pieces) if isinstance(pieces, list) else ()
    return [text for text in found if isinstance(text, str)]
