"""One try at reaching an MCP server, over stdio or streamable HTTP, and why it ended."""

import asyncio
import logging
import os
import shutil
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from pathlib import Path
from typing import Any

import httpx2
from mcp import MCPError, StdioServerParameters
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError
from yarl import URL

from sessions_app import outbound
from sessions_app.config.schema import McpServer
from sessions_app.inheritance import variables_named
from sessions_app.text import clip, storable
from sessions_app.tools import guardian
from sessions_app.tools.process import PYTHON
from workers.mcp import keeper
from workers.mcp.keeper import MAX_MESSAGE_BYTES

logger = logging.getLogger(__name__)

_FAREWELL_SECONDS = 2
_GATEWAY_FAULTS = (502, 503, 504)


class Down(Exception):
    """The message ends the sentence "The server is down: ..."."""


class Link(ABC):
    # Whether its end is noticed at once, with no request.
    shows_its_end = False

    def __init__(self, name: str, server: McpServer) -> None:
        self.name, self.server = name, server
        self.was_up = False
        self.why_ended = ""
        # Set when it ends, and when its tools change.
        self.news = asyncio.Event()

    @property
    def has_ended(self) -> bool:
        return bool(self.why_ended)

    def end(self, why: str) -> None:
        self.why_ended = self.why_ended or why
        self.news.set()

    def cause(self, error: BaseException) -> str:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        if isinstance(error, Down | outbound.ProxyError):
            return str(error).rstrip(".")
        if isinstance(error, TimeoutError):
            return f"it did not answer within {self.server.start_seconds:g} s"
        if cause := self._own_cause(error):
            return cause
        if isinstance(error, MCPError):
            return f"it answered {self._quoted(error.message)}"
        return f"its answer was not valid MCP ({type(error).__name__})"

    def _quoted(self, text: str) -> str:
        return f'"{clip(" ".join(self._without_secrets(text).split()), 300)}"'

    def _without_secrets(self, text: str) -> str:
        values = (os.environ.get(name, "").strip() for name in self.server.secret_variables())
        for value in filter(None, values):
            text = text.replace(value, "[hidden]") if len(value) > 3 else text
        return storable(text)

    @abstractmethod
    def transport(self) -> AbstractAsyncContextManager[Any]: ...

    @abstractmethod
    def _own_cause(self, error: BaseException) -> str: ...


def link_to(name: str, server: McpServer) -> Link:
    return _Http(name, server) if server.url else _Stdio(name, server)


class _Stdio(Link):
    shows_its_end = True
    _last_words = b""

    def _parameters(self) -> StdioServerParameters:
        program, *arguments = self.server.command
        found = shutil.which(Path(program).expanduser())
        if found is None:
            raise Down(f"its program, {clip(program, 200)}, was not found")
        python, *flags = PYTHON
        scripts = [keeper.__file__, guardian.__file__]
        return StdioServerParameters(
            command=python,
            args=[*flags, *scripts, str(os.getpid()), str(Path(found).absolute()), *arguments],
            env=variables_named(self.server.env),
            # Never a repository, whose files could decide what `npx` or `uvx` runs.
            cwd=Path.home() if Path.home().is_dir() else "/",
        )

    @asynccontextmanager
    async def transport(self) -> AsyncIterator[Any]:
        parameters = await asyncio.to_thread(self._parameters)
        loop = asyncio.get_running_loop()
        errors, to_errors = os.pipe()
        os.set_blocking(errors, False)
        loop.add_reader(errors, self._read_errors, errors)
        try:
            with os.fdopen(to_errors, "w") as errlog:
                async with stdio_client(parameters, errlog) as streams:
                    # Now only the server's processes hold it, so it closes when they are gone.
                    errlog.close()
                    yield streams
        finally:
            self._read_errors(errors, is_leaving=True)
            loop.remove_reader(errors)
            os.close(errors)

    def _read_errors(self, pipe: int, is_leaving: bool = False) -> None:
        with suppress(BlockingIOError):
            if data := os.read(pipe, 1 << 16):
                self._last_words = (self._last_words + data)[-8000:]
                logger.debug(
                    "%s: %s", self.name, self._without_secrets(data.decode(errors="replace"))
                )
            elif not is_leaving:
                asyncio.get_running_loop().remove_reader(pipe)
                if self.was_up:
                    self.end(self._exited())

    def _exited(self) -> str:
        lines = self._without_secrets(self._last_words.decode(errors="replace")).splitlines()
        # Node and npm end with a stack or a version, well after the line that names the cause.
        telling = [line for line in lines if "error" in line.lower() and not line[0].isspace()]
        said = telling or list(filter(str.strip, lines))
        return f"it exited, having written {self._quoted(said[-1])}" if said else "it exited"

    def _own_cause(self, error: BaseException) -> str:
        if isinstance(error, OSError):
            return f"it could not be started ({error.strerror})"
        return self._exited() if isinstance(error, ConnectionClosedError) else ""


async def _bound_farewell(request: httpx2.Request) -> None:
    """No deadline of ours covers the request that ends a session, and a server may have frozen."""
    if request.method == "DELETE":
        request.extensions["timeout"] = httpx2.Timeout(_FAREWELL_SECONDS).as_dict()


class _Bounded(httpx2.AsyncByteStream):
    """The SDK limits an event, but would read a JSON body of any size."""

    def __init__(self, body: httpx2.AsyncByteStream) -> None:
        self._body = body

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        async for piece in self._body:
            size += len(piece)
            if size > MAX_MESSAGE_BYTES:
                raise httpx2.StreamError(f"a message of over {MAX_MESSAGE_BYTES >> 20} MiB")
            yield piece

    async def aclose(self) -> None:
        await self._body.aclose()


class _Http(Link):
    _status = 0

    @asynccontextmanager
    async def transport(self) -> AsyncIterator[Any]:
        async with (
            httpx2.AsyncClient(
                headers=self._headers(),
                # A call's own deadline bounds its answer, and the stream of news never ends.
                timeout=httpx2.Timeout(self.server.start_seconds, read=None),
                limits=httpx2.Limits(max_connections=None),
                proxy=outbound.proxy_for(URL(self.server.url)),
                verify=outbound.trusted_authorities(),
                trust_env=False,
                event_hooks={"request": [_bound_farewell], "response": [self._check_status]},
            ) as client,
            streamable_http_client(
                self.server.url,
                http_client=client,
                max_sse_event_size=MAX_MESSAGE_BYTES,
                keep_open_on_network_error=True,
            ) as streams,
        ):
            yield streams

    def _headers(self) -> dict[str, str]:
        # The limit on a message counts the bytes that arrive.
        uncompressed = {"Accept-Encoding": "identity"}
        if not (variable := self.server.api_key_env):
            return uncompressed
        key = os.environ.get(variable, "").strip()
        if not (key and key.isascii() and key.isprintable()):
            raise Down(f"the variable {variable} {'holds no usable key' if key else 'is not set'}")
        return uncompressed | {"Authorization": f"Bearer {key}"}

    async def _check_status(self, response: httpx2.Response) -> None:
        if response.request.method != "POST":
            return
        self._status = response.status_code
        is_json = response.headers.get("content-type", "").lower().startswith("application/json")
        if is_json and isinstance(response.stream, httpx2.AsyncByteStream):
            response.stream = _Bounded(response.stream)
        # The SDK would pass this off as the server's own answer, though the call may have run.
        if self.was_up and (
            self._status in _GATEWAY_FAULTS or (self._status >= 500 and not is_json)
        ):
            raise httpx2.ReadError(f"status {self._status}", request=response.request)

    def _own_cause(self, error: BaseException) -> str:
        if self._status in (401, 403):
            variable = self.server.api_key_env
            return f"it refused the key in {variable}" if variable else "it needs api_key_env"
        if self._status >= 300:
            return f"it answered with HTTP status {self._status}"
        if isinstance(error, ConnectionClosedError | httpx2.RequestError):
            return f"it could not be reached ({type(error.__cause__ or error).__name__})"
        return ""
