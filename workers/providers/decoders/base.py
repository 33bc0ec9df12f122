"""What the five decoders share."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import ClassVar

from msgspec import Struct
from msgspec.structs import replace

from sessions_app.config.schema import Provider
from sessions_app.values import Failure, Usage
from sessions_app.vocabulary import Ending, ErrorKind
from workers.providers import wire_json
from workers.providers.assembler import Assembler
from workers.providers.decoders import billing
from workers.providers.errors import ProviderError, classify, cut_short
from workers.providers.reply import Charge, Extras
from workers.providers.wire_json import Json, Shape, UnreadableError, count

Meanings = Mapping[str, Ending | Failure]

DONE = b"[DONE]"
# Long enough for a body's end to follow its terminal, so that the connection can be used again.
LINGER_SECONDS = 0.25
UNKNOWN_STOP = Failure(
    ErrorKind.PROTOCOL, sentence="The provider ended the reply for a reason that is not success."
)


class _Typed(Struct):
    type: str = ""
    error: object = None


_TYPED = Shape(_Typed)


class Decoder(ABC):
    STOP_REASONS: ClassVar[Meanings]

    def __init__(self, assembler: Assembler, provider: Provider) -> None:
        self.out = assembler
        self.provider = provider
        self.raw_finish: str | None = None
        self.finish_detail = ""
        self.carry: Json = {}
        self.counters: Json = {}
        self.service_tier: object = None
        # None until the last word is said; then how long the end of the body is worth waiting for.
        self.linger: float | None = None

    @abstractmethod
    def feed(self, name: str, data: bytes) -> None:
        """Take one event. Raises ProviderError where the attempt cannot go on."""

    @abstractmethod
    def usage(self) -> Usage:
        """What `counters` says, in our terms."""

    def charges(self) -> list[Charge]:
        return [Charge(self.usage(), extras=self.extras())] if self.counters else []

    def extras(self) -> Extras:
        return Extras()

    def tiers(self) -> dict[str, str]:
        return billing.special_tiers(service_tier=self.service_tier)

    def counted_to_the_end(self) -> bool:
        """Whether `counters` covers the whole reply, and not just its start."""
        return self.raw_finish is not None or self.linger is not None

    def usage_is_partial(self) -> bool:
        if not self.counters:
            return False
        if not self.counted_to_the_end() or billing.hides_a_bill(self.counters):
            return True
        uncounted = self.out.first_output_at is not None and not self.usage().output
        return uncounted and billing.stated_usd(self.counters) is None

    def context_tokens(self) -> int | None:
        """The size of the prompt and the reply together."""
        return (self.usage().total or None) if self.counters else None

    def reached_terminal(self) -> bool:
        return self.raw_finish is not None

    def outcome(self) -> Ending | Failure:
        if self.raw_finish is None or not self.reached_terminal():
            return cut_short("The stream ended with no terminal event.").failure
        meaning = self.meaning(self.raw_finish)
        if isinstance(meaning, Ending):
            return meaning
        cause = f"Stop reason {self.raw_finish} {self.finish_detail}".strip()
        return replace(meaning, cause=cause, quote=self.finish_detail)

    def meaning(self, stop_reason: str) -> Ending | Failure:
        return self.STOP_REASONS.get(stop_reason, UNKNOWN_STOP)


def event_type(name: str, data: bytes, known: Mapping[str, object]) -> str:
    """Read alone, so that an unknown event is skipped whatever shape its fields have."""
    if data == DONE:
        return ""
    try:
        event = _TYPED.read(data)
    except UnreadableError:
        if name and name not in known:
            return name
        raise
    return "error" if event.error and event.type not in known else event.type or name


def stream_error(data: bytes) -> ProviderError:
    return ProviderError(classify(wire_json.loose(data)))


def openai_usage(counters: Json, prompt: str, completion: str) -> Usage:
    """Chat and Responses count alike, under different names."""
    read = count(counters, f"{prompt}_details", "cached_tokens")
    read = read or count(counters, "prompt_cache_hit_tokens")
    written = count(counters, f"{prompt}_details", "cache_write_tokens")
    reasoning = count(counters, f"{completion}_details", "reasoning_tokens")
    reasoning = reasoning or count(counters, "reasoning_tokens")
    given, output = count(counters, prompt), count(counters, completion)
    # Some servers leave reasoning out of the output, which only their total shows.
    if count(counters, "total_tokens") == given + output + reasoning:
        output += reasoning
    return Usage(max(given - read - written, 0), read, written, output, reasoning)
