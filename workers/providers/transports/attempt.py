"""What the transports share: one attempt's state, its deadline, and the words for a lost link."""

import asyncio
import math
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import aiohttp

from sessions_app.vocabulary import ErrorKind
from workers.providers import limits
from workers.providers.capture import Wiretap
from workers.providers.errors import ProviderError
from workers.providers.reader import Reader

LINK_ERRORS = (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError)


class Attempt:
    def __init__(
        self, reader: Reader, capture: Wiretap, idle_seconds: float, thinking_seconds: float = 1800
    ) -> None:
        self.reader = reader
        self.capture = capture
        self.socket_failed = False
        self._idle_seconds = idle_seconds
        self._thinking_seconds = max(thinking_seconds, idle_seconds)
        self._loop = asyncio.get_running_loop()
        self._awaited = "response headers"
        self._due = self._progressed_at = 0.0
        self._progress = self._pings = 0
        self._thinking_due = math.inf
        self._linger: float | None = None
        self._timeout = asyncio.timeout(None)
        self._timer: asyncio.TimerHandle | None = None

    @property
    def said_everything(self) -> bool:
        """Once true, a stall or a lost link takes nothing from the reply."""
        return self.reader.decoder.linger is not None

    @asynccontextmanager
    async def deadline(self) -> AsyncIterator[None]:
        """One timer, which looks at the clock when it fires: a chunk only moves `_due`."""
        self._allow(self._idle_seconds)
        try:
            async with self._timeout:
                yield
        except LINK_ERRORS as error:
            if self.said_everything:
                return
            if not self._timeout.expired():
                raise lost_link(error) from error
            if self._due == self._thinking_due:
                raise _thought_too_long(self._thinking_seconds) from error
            cause = f"No {self._awaited} for {self._idle_seconds:g} seconds."
            raise ProviderError.of(ErrorKind.TIMEOUT, cause, transient=True) from error
        finally:
            if self._timer:
                self._timer.cancel()

    def connected(self) -> None:
        self._awaited = "first event"
        self._due = self._loop.time() + self._idle_seconds

    def note_progress(self) -> None:
        progress, linger = self.reader.assembler.progress, self.reader.decoder.linger
        pings, now = self.reader.assembler.pings_while_thinking, self._loop.time()
        if linger != self._linger and linger is not None:
            self._linger = linger
            self._allow(min(linger, self._idle_seconds))
        elif progress != self._progress and linger is None:
            self._progress, self._awaited = progress, "progress"
            self._due, self._thinking_due = now + self._idle_seconds, math.inf
            self._progressed_at = now
        elif pings != self._pings and linger is None:
            # A ping shows that the link is alive, but cannot keep a model thinking for ever.
            self._thinking_due = self._progressed_at + self._thinking_seconds
            self._due = min(now + self._idle_seconds, self._thinking_due)
        self._pings = pings

    def _allow(self, seconds: float) -> None:
        if self._timer:
            self._timer.cancel()
        self._due = self._loop.time() + seconds
        self._timer = self._loop.call_at(self._due, self._check)

    def _check(self) -> None:
        if self._loop.time() < self._due:
            self._timer = self._loop.call_at(self._due, self._check)
        elif not self._timeout.expired():
            self._timeout.reschedule(self._due)


def _thought_too_long(seconds: float) -> ProviderError:
    return ProviderError.of(
        ErrorKind.TIMEOUT,
        f"The model thought for {seconds:g} seconds, and only pings came.",
        transient=True,
        sentence="The model thought for longer than the limit allows, and wrote nothing.",
    )


def lost_link(error: BaseException) -> ProviderError:
    cause = f"{type(error).__name__}: {error}"
    if isinstance(error, aiohttp.InvalidURL):
        sentence = "The provider's address is not a valid URL."
        return ProviderError.of(ErrorKind.INVALID_REQUEST, cause, sentence=sentence)
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        sentence = "The provider's certificate is not trusted."
        return ProviderError.of(ErrorKind.TRANSPORT, cause, sentence=sentence)
    unreached = isinstance(error, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError)
    sentence = "The provider could not be reached." if unreached else ""
    return ProviderError.of(ErrorKind.TRANSPORT, cause, transient=True, sentence=sentence)


async def error_body(response: aiohttp.ClientResponse) -> bytes:
    """As much as comes soon. The status says enough if the rest never does."""
    body = bytearray()
    with suppress(*LINK_ERRORS):
        async with asyncio.timeout(5):
            while len(body) < limits.ERROR_BODY_BYTES and (
                data := await response.content.readany()
            ):
                body += data
    return bytes(body)
