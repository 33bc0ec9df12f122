"""Responses over a WebSocket. A conversation keeps its socket from one request to the next."""

import asyncio
import time
from collections.abc import Hashable
from contextlib import suppress
from typing import NamedTuple

import aiohttp
from aiohttp import WSCloseCode, WSMsgType
from msgspec.structs import replace
from yarl import URL

from sessions_app.outbound import ProxyError
from sessions_app.values import Failure
from sessions_app.vocabulary import ErrorKind
from workers.providers import limits, wire_json
from workers.providers.errors import ProviderError, classify, garbled
from workers.providers.transports.attempt import (
    LINK_ERRORS,
    Attempt,
    error_body,
    lost_link,
)
from workers.providers.transports.http import new_session

# The server ends a connection after an hour, so one near that age starts no new reply.
MAX_AGE_SECONDS = 45 * 60
MAX_IDLE_SECONDS = 5 * 60
MAX_IDLE_SOCKETS = 256
CLOSE_SECONDS = 0.1


class Socket(NamedTuple):
    link: aiohttp.ClientWebSocketResponse
    opened: float


class UpgradeRefusedError(Exception):
    def __init__(self, response: aiohttp.ClientResponse, body: bytes) -> None:
        self.response, self.body = response, body


class Sockets:
    def __init__(self) -> None:
        self._session = new_session(_one_handshake)
        self._idle: dict[Hashable, tuple[Socket, asyncio.Task[None]]] = {}
        self._watchers: set[asyncio.Task[None]] = set()

    async def exchange(
        self, conversation: str, url: URL, headers: dict[str, str], body: bytes, attempt: Attempt
    ) -> None:
        key = (conversation, url, tuple(headers.items()))
        socket = None
        # Until the server has had its say, whatever ends the attempt is the socket's failure.
        attempt.socket_failed = True
        try:
            socket = await self._take(key) or await self._connect(url, headers, attempt)
            attempt.capture.response(101, {})
            attempt.connected()
            await socket.link.send_frame(body, WSMsgType.TEXT)
            await _read_reply(socket.link, attempt)
            outcome = attempt.reader.decoder.outcome()
            failed = outcome.kind if isinstance(outcome, Failure) else None
            attempt.socket_failed = failed is ErrorKind.TRANSPORT
            # After an error, more events of that reply may still be on their way.
            if conversation and not failed and self._park(key, socket):
                socket = None
        finally:
            if socket:
                await _close(socket)

    async def close(self) -> None:
        idle, self._idle = self._idle, {}
        for watcher in self._watchers:
            watcher.cancel()
        await asyncio.gather(*self._watchers, return_exceptions=True)
        await asyncio.gather(*(_close(socket) for socket, _ in idle.values()))
        await self._session.close()

    async def _connect(self, url: URL, headers: dict[str, str], attempt: Attempt) -> Socket:
        try:
            link = await self._session.ws_connect(
                url, headers=headers, max_msg_size=limits.FRAME_BYTES + 1
            )
        except UpgradeRefusedError as refused:
            status, given = refused.response.status, refused.response.headers
            attempt.capture.response(status, given)
            attempt.capture.received(refused.body)
            failure = classify(wire_json.loose(refused.body), status, given)
            if failure.kind is ErrorKind.INVALID_REQUEST:
                # No request was made yet: this address takes no WebSocket, but may take SSE.
                sentence = "The provider did not accept a WebSocket."
                failure = replace(
                    failure, kind=ErrorKind.TRANSPORT, transient=True, sentence=sentence
                )
            attempt.socket_failed = failure.transient and failure.kind is not ErrorKind.RATE_LIMIT
            raise ProviderError(failure) from refused
        return Socket(link, time.monotonic())

    def _park(self, key: Hashable, socket: Socket) -> bool:
        if key in self._idle or len(self._idle) >= MAX_IDLE_SOCKETS:
            return False
        watcher = asyncio.create_task(self._watch(key, socket))
        self._watchers.add(watcher)
        watcher.add_done_callback(self._watchers.discard)
        self._idle[key] = socket, watcher
        return True

    async def _watch(self, key: Hashable, socket: Socket) -> None:
        """Answer pings. Anything else on an idle socket, a close or a stray event, retires it."""
        with suppress(*LINK_ERRORS):
            async with asyncio.timeout(MAX_IDLE_SECONDS):
                await socket.link.receive()
        self._idle.pop(key, None)
        await _close(socket)

    async def _take(self, key: Hashable) -> Socket | None:
        # Let the watcher see what has already arrived.
        await asyncio.sleep(0)
        if key not in self._idle:
            return None
        socket, watcher = self._idle.pop(key)
        watcher.cancel()
        usable = False
        try:
            await asyncio.wait([watcher])
            usable = not socket.link.closed and time.monotonic() - socket.opened < MAX_AGE_SECONDS
        finally:
            if not usable:
                await _close(socket)
        return socket if usable else None


async def _one_handshake(
    request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    """Left alone, aiohttp repeats a dropped handshake, follows redirects and drops error bodies."""
    try:
        response = await send(request)
    except ProxyError:
        raise
    except aiohttp.ClientError as error:
        raise lost_link(error) from error
    if response.status == 101:
        return response
    try:
        raise UpgradeRefusedError(response, await error_body(response))
    finally:
        response.close()


async def _read_reply(link: aiohttp.ClientWebSocketResponse, attempt: Attempt) -> None:
    while not attempt.said_everything:
        message = await link.receive()
        if message.type is WSMsgType.BINARY:
            attempt.capture.received(message.data)
            raise garbled("A binary frame came where text was due.")
        if message.type is not WSMsgType.TEXT:
            if getattr(message.data, "code", None) == WSCloseCode.MESSAGE_TOO_BIG:
                raise limits.frame_too_large()
            cause = f"The WebSocket closed before the reply's end, with code {link.close_code}."
            raise ProviderError.of(ErrorKind.TRANSPORT, cause, transient=True)
        data = message.data.encode()
        attempt.capture.received(data + b"\n")
        attempt.reader.feed_message(data)
        attempt.note_progress()
    attempt.capture.exchange.ended_normally = True


async def _close(socket: Socket) -> None:
    """Say goodbye, but do not wait for a peer that has gone quiet."""
    with suppress(*LINK_ERRORS):
        async with asyncio.timeout(CLOSE_SECONDS):
            await socket.link.close()
