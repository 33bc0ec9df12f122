"""Keeps one MCP server connected, and sends each call to it at most once."""

import asyncio
import logging
import time
from collections.abc import Callable
from importlib.metadata import version
from typing import Any

import msgspec
from mcp import Client
from mcp.shared.exceptions import ConnectionClosedError
from mcp.types import Implementation, Tool, ToolListChangedNotification

from sessions_app import tool_names
from sessions_app.cancelling import one_try, set_within
from sessions_app.config.schema import McpServer
from sessions_app.text import clip, storable
from sessions_app.tools.context import Memory
from sessions_app.values import ToolResult
from workers.mcp import results
from workers.mcp.remote_tool import RemoteTool
from workers.mcp.transports import Down, Link, link_to

logger = logging.getLogger(__name__)

# The list is asked for this often, which also finds a server that went away while it was idle.
RELIST_SECONDS = 60
MAX_PAUSE_SECONDS = 60
CLOSE_SECONDS = 5
MAX_LISTED_TOOLS = 2000
MAX_PROGRESS_LINES = 200


class Connection:
    def __init__(self, name: str, server: McpServer, on_change: Callable[[], None]) -> None:
        self.name = name
        # The last that it listed, by the names that models call them by.
        self.tools: dict[str, RemoteTool] = {}
        # Why it is down, as the end of a sentence. Empty while it is up.
        self.fault = ""
        self.tried = asyncio.Event()
        self.server, self._on_change = server, on_change
        self._client: Client | None = None
        self._link: Link | None = None
        self._calls = 0
        # One for each call that is under way, sent or not.
        self._unfinished: set[asyncio.Event] = set()
        # Set by a call that needs a new connection now, and when a try has ended either way.
        self._needed, self._try_ended = asyncio.Event(), asyncio.Event()
        self._keeping = asyncio.create_task(self._keep_connected())

    async def close(self) -> None:
        self._keeping.cancel()
        await asyncio.wait([self._keeping], timeout=CLOSE_SECONDS)

    async def retire(self) -> None:
        """Closes once those who wait for it have their answers."""
        try:
            await self.tried.wait()
            while self._unfinished:
                await next(iter(self._unfinished)).wait()
        finally:
            await self.close()

    async def call(
        self, name: str, input: dict[str, Any], on_output: Callable[[str], None], memory: Memory
    ) -> ToolResult:
        self._unfinished.add(finished := asyncio.Event())
        try:
            return await self._call(name, input, on_output, memory)
        finally:
            self._unfinished.remove(finished)
            finished.set()

    async def _call(
        self, name: str, input: dict[str, Any], on_output: Callable[[str], None], memory: Memory
    ) -> ToolResult:
        try:
            client, link = await self._ready()
            if name not in self.tools:
                return results.not_sent(f"The MCP server {self.name} no longer has this tool")
            tool = self.tools[name]
            arguments = tool.parse(input)
        except Down as down:
            return results.not_sent(f"The MCP server {self.name} is down: {down}")
        except msgspec.ValidationError as error:
            return results.not_sent(f"The tool has changed since it was offered: {error}")

        reports: list[str] = []

        async def on_progress(progress: float, total: float | None, message: str | None) -> None:
            if len(reports) < MAX_PROGRESS_LINES:
                figures = f"{progress:g} of {total:g}" if total else f"{progress:g}"
                reports.append(storable(clip(message or f"Progress: {figures}", 140)) + "\n")
                on_output(reports[-1])

        self._calls += 1
        try:
            # Not `client.call_tool`, which may send a call again.
            seconds = self.server.timeout_seconds
            answer = await client.session.call_tool(tool.own_name, arguments, seconds, on_progress)
        except Exception as error:
            if link.shows_its_end and isinstance(error, ConnectionClosedError):
                link.end(link.cause(error))  # At once, or the next call would be lost in it too.
            link.news.set()  # Asking for its list shows whether it is still there.
            return results.of_error(error, self.name, seconds, "".join(reports))
        finally:
            self._calls -= 1
        return await asyncio.to_thread(results.of_answer, answer, memory)

    async def _ready(self) -> tuple[Client, Link]:
        await self.tried.wait()
        if (client := self._client) and (link := self._link) and not link.shows_its_end:
            # It may have restarted and forgotten us. A call could not be sent again to find out.
            try:
                async with asyncio.timeout(self.server.start_seconds):
                    await client.list_tools()
            except Exception as error:
                if self._calls:  # To end the link would cut those off.
                    raise Down(link.cause(error)) from None
                link.end(link.cause(error))
        if self._link is None or self._link.has_ended or self._client is None:
            self._needed.set()
            await self._try_ended.wait()
        if self._client is None or self._link is None:
            raise Down(self.fault)
        return self._client, self._link

    async def _keep_connected(self) -> None:
        pause = 1.0
        while True:
            began = time.monotonic()
            self._link = link = link_to(self.name, self.server)
            try:
                await one_try(self._serve(link))
            except Exception as error:
                link.end(link.cause(error))
            self._note(self.tools, link.why_ended)
            if not link.was_up:
                self._end_try()
            pause = 1 if time.monotonic() - began > MAX_PAUSE_SECONDS else pause
            await set_within(self._needed, pause)
            pause = min(pause * 2, MAX_PAUSE_SECONDS)

    async def _serve(self, link: Link) -> None:
        """Returns once the link has ended."""

        async def on_message(message: object) -> None:
            if isinstance(message, ToolListChangedNotification):
                link.news.set()

        introduction = Implementation(name="turnwatch", version=version("turnwatch"))
        async with (
            asyncio.timeout(self.server.start_seconds) as start,
            Client(
                link.transport(),
                message_handler=on_message,
                client_info=introduction,
                cache=None,
                # The call has run by then, so its answer is kept whatever its form.
                validate_tool_results=False,
            ) as client,
        ):
            try:
                self._note(await self._list(client), "")
                start.reschedule(None)
                self._client, link.was_up = client, True
                self._end_try()
                await self._follow(client, link)
            finally:
                self._client = None

    async def _follow(self, client: Client, link: Link) -> None:
        while not link.has_ended:
            await set_within(link.news, RELIST_SECONDS)
            link.news.clear()
            try:
                async with asyncio.timeout(self.server.start_seconds):
                    if not link.has_ended:
                        self._note(await self._list(client), "")
            except Exception:
                # A server may do one thing at a time, and ending it would cut that call off.
                if not self._calls:
                    raise
            # One that keeps announcing changes must not keep this loop busy.
            await asyncio.sleep(0 if link.has_ended else 0.2)

    async def _list(self, client: Client) -> dict[str, RemoteTool]:
        listed: dict[str, Tool] = {}
        cursors: set[str] = set()
        cursor = None
        while client.server_capabilities.tools is not None:
            page = await client.list_tools(cursor=cursor)
            listed |= {tool_names.of(self.name, tool.name): tool for tool in page.tools}
            if len(listed) > MAX_LISTED_TOOLS:
                raise Down(f"it lists over {MAX_LISTED_TOOLS:,} tools")
            if not (cursor := page.next_cursor):
                break
            if cursor in cursors:
                raise Down("the pages of its list of tools go round in a circle")
            cursors.add(cursor)
        # Sorted, since another order would void the provider's cache.
        return {name: RemoteTool.of(listed[name]) for name in sorted(listed)}

    def _note(self, tools: dict[str, RemoteTool], fault: str) -> None:
        if (tools, fault) != (self.tools, self.fault) or not self.tried.is_set():
            if fault:
                logger.warning("The MCP server %s is down: %s.", self.name, fault)
            self.tools, self.fault = tools, fault
            self.tried.set()
            self._on_change()

    def _end_try(self) -> None:
        self._needed.clear()
        self._try_ended.set()
        self._try_ended = asyncio.Event()
