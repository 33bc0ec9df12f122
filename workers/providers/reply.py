"""What came of one request, in no protocol's terms."""

from typing import Any, Protocol

from msgspec import Struct, field

from sessions_app.values import Exchange, Failure, PartDraft, Usage
from sessions_app.vocabulary import Ending

__all__ = ["Charge", "Ending", "Extras", "Listener", "Reply"]


class Extras(Struct, frozen=True):
    """What is billed on top of the plain rates for tokens."""

    # Those of the cache writes that are kept for an hour.
    cache_write_1h: int = 0
    web_searches: int = 0
    file_searches: int = 0
    # Something for which no list has a unit, such as a generated image.
    unlisted: bool = False


class Charge(Struct, frozen=True):
    """Tokens billed at one model's price. An empty `model` is the one that was asked."""

    usage: Usage
    model: str = ""
    extras: Extras = Extras()


class Reply(Struct):
    """Has an `ending` or a `failure`, never both. Every part in it is closed."""

    parts: list[PartDraft] = []
    ending: Ending | None = None
    failure: Failure | None = None
    raw_finish: str | None = None
    # The provider's own reason for a safety block, such as a category.
    finish_detail: str = ""
    # Empty where the provider reported no usage.
    charges: list[Charge] = []
    context_tokens: int | None = None
    # Opaque JSON that the next request to the same origin needs, such as a continuation token.
    carry: dict[str, Any] = {}
    # The WebSocket itself failed, as opposed to the request that it carried.
    socket_failed: bool = False
    exchange: Exchange = field(default_factory=Exchange)
    # The cost is a lower bound: the stream broke, or the usage names something with no price.
    usage_is_partial: bool = False
    # Sentences on what was put right in the reply as a whole. Each part has its own too.
    findings: list[str] = []
    # Where the provider served it at other than its standard rates, such as {"speed": "fast"}.
    tiers: dict[str, str] = {}
    # What a gateway says that it charged, in US dollars.
    stated_usd: float | None = None

    @property
    def usage(self) -> Usage | None:
        return sum((charge.usage for charge in self.charges), Usage()) if self.charges else None


class Listener(Protocol):
    """Hears a reply as it streams. Its methods run on the event loop and must not block."""

    def part_started(self, part: PartDraft) -> None:
        """Indexes count up from 0, and every part announced here is in `Reply.parts`."""

    def text_added(self, index: int, text: str) -> None:
        """More text, reasoning or refusal, already storable."""

    def progressed(self) -> None:
        """Something arrived that shows no text, such as a piece of a call's arguments."""
