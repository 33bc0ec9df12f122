"""JSON and server-sent events over HTTP, with every failure sorted into three exceptions."""

import base64
import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import aiohttp

from sessions_app import outbound
from sessions_app.mirrors.sources import Gone, NoContact
from sessions_app.models import WatchedServer
from sessions_app.text import storable_json

State = WatchedServer.State

# Both versions send a heartbeat several times within this.
_STREAM = aiohttp.ClientTimeout(sock_connect=5, sock_read=60)
_REQUEST = aiohttp.ClientTimeout(total=120, sock_connect=5, sock_read=30)
_GATEWAY_ERRORS = (502, 503, 504)
_NEVER_CONNECTED = (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError)


class Declined(Exception):
    def __init__(self, status: int, path: str) -> None:
        super().__init__(f"Status {status} for {path}")
        self.status = status


class Missing(Declined, Gone):
    pass


class Http:
    def __init__(self, session: aiohttp.ClientSession, url: str) -> None:
        self._session, self._url = session, url.rstrip("/")

    async def get(self, path: str, **query: Any) -> Any:
        async with self._request("GET", path, query, timeout=_REQUEST) as response:
            return _parsed(await response.read())

    async def post(self, path: str, body: Any, **query: Any) -> None:
        async with self._request("POST", path, query, json=body, timeout=_REQUEST) as response:
            await response.read()

    async def events(self, path: str) -> AsyncIterator[Any]:
        """opencode puts each event on one line, which may be longer than aiohttp would read."""
        async with self._request("GET", path, {}, timeout=_STREAM) as response:
            pending: list[bytes] = []
            async for received in response.content.iter_any():
                *lines, rest = received.split(b"\n")
                for line in lines:
                    whole, pending = b"".join([*pending, line]), []
                    if whole.startswith(b"data:"):
                        yield _parsed(whole[5:])
                pending.append(rest)
        raise NoContact(State.UNREACHABLE, "The server closed its event stream.")

    @asynccontextmanager
    async def _request(
        self, method: str, path: str, query: dict[str, Any], **options: Any
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        params = {name: value for name, value in query.items() if value not in (None, "")}
        try:
            # A redirect would take the password somewhere that nobody named.
            async with self._session.request(
                method, self._url + path, params=params, allow_redirects=False, **options
            ) as response:
                _require_success(method, response.status, path)
                yield response
        except outbound.ProxyError as error:
            raise NoContact(State.UNREACHABLE, str(error)) from None
        except (aiohttp.ClientError, TimeoutError) as error:
            was_sent = method == "POST" and not isinstance(error, _NEVER_CONNECTED)
            cause = f"{type(error).__name__} for {path}"
            raise NoContact(State.UNREACHABLE, cause, may_have_arrived=was_sent) from None


@asynccontextmanager
async def opened(url: str, password: str) -> AsyncIterator[Http]:
    credentials = base64.b64encode(f"opencode:{password}".encode(errors="replace")).decode()
    # A URL with a login of its own is left to aiohttp.
    has_login = "@" in url.partition("//")[2].partition("/")[0]
    headers = {"Authorization": f"Basic {credentials}"} if password and not has_login else {}
    async with outbound.client_session(headers=headers) as session:
        yield Http(session, url)


def _require_success(method: str, status: int, path: str) -> None:
    if status in (401, 403):
        raise NoContact(State.UNAUTHORIZED, f"Status {status} for {path}")
    if status in _GATEWAY_ERRORS:
        # A gateway that lost the answer may have passed the request on.
        was_sent = method == "POST" and status != 503
        raise NoContact(State.UNREACHABLE, f"Status {status} for {path}", was_sent)
    if status >= 300:
        raise (Missing if status == 404 else Declined)(status, path)


def _parsed(body: bytes) -> Any:
    value = json.loads(body)
    return storable_json(value) if b"\\u" in body else value
