"""Sends one request to a provider and says what came of it. It never retries."""

import logging
from typing import NamedTuple

import aiohttp
from msgspec.structs import replace
from yarl import URL

from sessions_app import outbound
from sessions_app.text import clip
from sessions_app.values import Failure
from sessions_app.vocabulary import Ending, ErrorKind, PartType
from workers.providers import endpoints, wire_json
from workers.providers.capture import Wiretap
from workers.providers.cloud_auth import CloudAuth
from workers.providers.encoders import claude
from workers.providers.encoders.responses import for_websocket
from workers.providers.errors import ProviderError
from workers.providers.history import PREFIX, History
from workers.providers.options import body_options, with_options
from workers.providers.protocols import PROTOCOLS
from workers.providers.reader import Reader
from workers.providers.reply import Listener, Reply
from workers.providers.request import Request
from workers.providers.transports import http
from workers.providers.transports.attempt import Attempt
from workers.providers.transports.websocket import Sockets

logger = logging.getLogger(__name__)

CAUSE_LENGTH = 2000
QUOTE_LENGTH = 300


class Encoded(NamedTuple):
    body: bytes
    transport: str
    fallbacks: list[str]
    # What the reply's signatures are bound to, if anything.
    prefix: str


def encode(request: Request) -> Encoded:
    return _encode(request, History(request))


def _encode(request: Request, history: History) -> Encoded:
    provider = request.target.provider
    body = with_options(PROTOCOLS[provider.protocol].encoder(history), request.target)
    if provider.protocol in ("anthropic", "bedrock"):
        claude.drop_unusable_budget(body, history)
    transport = "eventstream" if provider.protocol == "bedrock" else "sse"
    if provider.protocol == "openai-responses" and provider.transport == "websocket":
        if request.allow_websocket:
            body, transport = for_websocket(body), "websocket"
        else:
            history.fall_back("sse_instead_of_websocket")
    return Encoded(wire_json.encode(body), transport, history.fallbacks, history.prefix)


class ProviderClient:
    """One for each process, used on one event loop."""

    def __init__(self) -> None:
        self._cloud = CloudAuth()
        self._session: aiohttp.ClientSession | None = None
        self._sockets: Sockets | None = None

    async def send(
        self, request: Request, listener: Listener, capture: Wiretap | None = None
    ) -> Reply:
        """Raises nothing but CancelledError, which closes the connection.

        Pass a `capture` in order to see the traffic before the reply has ended.
        """
        reader = Reader(request.target.provider, listener)
        bounds = request.idle_timeout_seconds, request.thinking_timeout_seconds
        attempt = Attempt(reader, capture or Wiretap(), *bounds)
        prefix = ""
        outcome: Ending | Failure
        try:
            history = History(request)
            prefix = history.prefix
            outcome = await self._ask(request, history, attempt)
        except ProviderError as error:
            outcome = error.failure
        except Exception as error:
            logger.exception("A request to %s failed inside Turnwatch", request.target.origin)
            outcome = Failure(ErrorKind.INTERNAL, f"{type(error).__name__}: {error}")
            attempt.socket_failed = False
        if isinstance(outcome, Failure) and outcome.kind is ErrorKind.AUTH:
            self._cloud.forget()
        return _settle(attempt, outcome, prefix)

    async def close(self) -> None:
        for opened in (self._session, self._sockets):
            if opened:
                await opened.close()
        self._session = self._sockets = None

    async def _ask(self, request: Request, history: History, attempt: Attempt) -> Ending | Failure:
        encoded, reader = _encode(request, history), attempt.reader
        try:
            async with attempt.deadline():
                try:
                    await self._transmit(request, encoded, attempt)
                except outbound.ProxyError as error:
                    attempt.socket_failed = False  # SSE would meet the same proxy.
                    return _stopped_at_proxy(error)
            outcome = reader.conclude()
        except ProviderError as error:
            outcome = error.failure
        if isinstance(outcome, Failure):
            refused = history.defaults.refused_by(outcome, len(encoded.body))
            return replace(outcome, refused_option=refused)
        is_cut = outcome is Ending.STOP and _spent_every_token(request, reader)
        return Ending.LENGTH if is_cut else outcome

    async def _transmit(self, request: Request, encoded: Encoded, attempt: Attempt) -> None:
        exchange, body = attempt.capture.exchange, encoded.body
        exchange.transport, exchange.fallbacks = encoded.transport, encoded.fallbacks
        endpoint = endpoints.locate(request.target)
        # As it stands: a signature covers the exact spelling of the path.
        url = URL(endpoint.url, encoded=True)
        attempt.capture.hide(endpoint.key, *outbound.proxy_secrets(url))
        headers = endpoint.headers | await self._cloud.headers(endpoint, body)
        attempt.capture.request(endpoint.url, headers, body)
        if encoded.transport == "websocket":
            self._sockets = self._sockets or Sockets()
            await self._sockets.exchange(request.conversation, url, headers, body, attempt)
        else:
            self._session = self._session or http.new_session()
            await http.post(self._session, url, headers, body, attempt)


def _stopped_at_proxy(error: outbound.ProxyError) -> Failure:
    kind = ErrorKind.AUTH if error.status == 407 else ErrorKind.TRANSPORT
    cause = str(error.__cause__ or error)
    return Failure(kind, cause, error.transient, sentence=str(error))


def _spent_every_token(request: Request, reader: Reader) -> bool:
    """llama.cpp calls a response completed even when the token limit has cut it."""
    limit = wire_json.count(body_options(request.target), "max_output_tokens")
    return limit > 0 and reader.decoder.usage().output == limit


def _settle(attempt: Attempt, outcome: Ending | Failure, prefix: str) -> Reply:
    capture, reader = attempt.capture, attempt.reader
    if isinstance(outcome, Failure):
        cause, quote = capture.scrub(outcome.cause), capture.scrub(outcome.quote)
        outcome = replace(outcome, cause=clip(cause, CAUSE_LENGTH), quote=clip(quote, QUOTE_LENGTH))
    reply = reader.reply(outcome)
    reply.finish_detail = capture.scrub(reply.finish_detail)
    reply.socket_failed = attempt.socket_failed
    reply.exchange = capture.so_far()
    if (first_output := reader.assembler.first_output_at) is not None:
        reply.exchange.first_output_seconds = first_output - capture.started
    for part in reply.parts:
        if prefix and part.type is PartType.REASONING and part.replay:
            part.replay[PREFIX] = prefix
    return reply
