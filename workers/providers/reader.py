"""Bytes in, a settled reply out. Every way for an attempt to end passes through `Reader.reply`."""

from sessions_app.config.schema import Provider
from sessions_app.text import clip, storable, storable_json
from sessions_app.values import Failure
from sessions_app.vocabulary import Ending
from workers.providers import limits
from workers.providers.assembler import LABEL_LENGTH, Assembler
from workers.providers.decoders import billing
from workers.providers.errors import cut_short, garbled
from workers.providers.protocols import PROTOCOLS
from workers.providers.reply import Listener, Reply
from workers.providers.wire_json import UnreadableError

DETAIL_LENGTH = 500


class Reader:
    def __init__(self, provider: Provider, listener: Listener) -> None:
        protocol = PROTOCOLS[provider.protocol]
        self.assembler = Assembler(listener)
        self.decoder = protocol.decoder(self.assembler, provider)
        self._framer = protocol.framer()
        self._size = 0

    def feed(self, data: bytes) -> None:
        """Take the next piece of a response body."""
        self._count(data)
        for name, payload in self._framer.feed(data):
            self._decode(name, payload)

    def feed_message(self, data: bytes) -> None:
        """Take one whole event from a WebSocket."""
        self._count(data)
        self._decode("", data)

    def end_of_body(self) -> None:
        if self.decoder.linger is not None:
            return
        for name, payload in self._framer.finish():
            self._decode(name, payload, unterminated=True)

    def conclude(self) -> Ending | Failure:
        """What the stream means, now that no more of it will come."""
        outcome = self.decoder.outcome()
        if isinstance(outcome, Ending):
            self.assembler.finish()
        return outcome

    def reply(self, outcome: Ending | Failure) -> Reply:
        decoder = self.decoder
        ending = outcome if isinstance(outcome, Ending) else None
        return Reply(
            parts=self.assembler.settle(ending),
            ending=ending,
            failure=outcome if isinstance(outcome, Failure) else None,
            raw_finish=decoder.raw_finish and storable(decoder.raw_finish[:LABEL_LENGTH]),
            finish_detail=storable(clip(decoder.finish_detail, DETAIL_LENGTH)),
            usage_is_partial=decoder.usage_is_partial(),
            tiers=decoder.tiers(),
            stated_usd=billing.stated_usd(decoder.counters),
            findings=self.assembler.findings,
            charges=decoder.charges(),
            context_tokens=decoder.context_tokens(),
            carry=storable_json(decoder.carry),
        )

    def _count(self, data: bytes) -> None:
        self._size += len(data)
        if self._size > limits.REPLY_BYTES:
            raise limits.exceeded(f"The reply is over {limits.REPLY_BYTES // limits.MIB} MiB.")

    def _decode(self, name: str, payload: bytes, *, unterminated: bool = False) -> None:
        progress = self.assembler.progress
        try:
            self.decoder.feed(name, payload)
            if self.assembler.progress == progress and self.decoder.raw_finish is None:
                self.assembler.pinged()
        except UnreadableError as error:
            if unterminated:
                raise cut_short("The stream ended inside a frame.") from error
            raise garbled(f"An event cannot be read: {error}") from error
        except OSError as error:
            # It is the listener's, and must not pass for a lost connection.
            raise RuntimeError(repr(error)) from error
