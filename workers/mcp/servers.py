"""One worker's MCP servers, which all its sessions share."""

import asyncio
import importlib
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

from django.conf import settings

from sessions_app import tool_names
from sessions_app.instructions.briefing import Server
from sessions_app.setup import reloading
from sessions_app.tools.context import Memory
from sessions_app.values import ToolResult
from workers.tools import Offered

if TYPE_CHECKING:
    from workers.mcp.connection import Connection

# OpenAI refuses a request with more.
MAX_TOOLS_OFFERED = 128
# Given each server's name, number of tools and fault, whenever any of them changes.
Report = Callable[[list[dict[str, object]]], object]


@dataclass
class _Servers:
    report: Report = lambda states: None
    connections: dict[str, "Connection"] = field(default_factory=dict)
    starting: asyncio.Task[object] | None = None
    retiring: set[asyncio.Task[None]] = field(default_factory=set)

    async def connect(self, names: Collection[str]) -> list["Connection"]:
        """Those of `names` that the settings still have."""
        if not (names or self.connections):
            return []
        if not self.connections:
            await asyncio.to_thread(importlib.import_module, "workers.mcp.connection")
        from workers.mcp.connection import Connection

        wanted = settings.TURNWATCH.mcp
        for name in [n for n, each in self.connections.items() if each.server != wanted.get(n)]:
            task = asyncio.create_task(self.connections.pop(name).retire())
            self.retiring.add(task)
            task.add_done_callback(self.retiring.discard)
            self._changed()
        for name in (name for name in names if name in wanted and name not in self.connections):
            self.connections[name] = Connection(name, wanted[name], self._changed)
        return [self.connections[name] for name in names if name in wanted]

    async def follow_the_settings(self) -> None:
        while True:
            await self.connect(settings.TURNWATCH.mcp)
            await asyncio.sleep(reloading.POLL_SECONDS)

    def _changed(self) -> None:
        tried = (each for each in self.connections.values() if each.tried.is_set())
        self.report([{"name": c.name, "tools": len(c.tools), "fault": c.fault} for c in tried])


_by_loop: WeakKeyDictionary[asyncio.AbstractEventLoop, _Servers] = WeakKeyDictionary()


def _current() -> _Servers:
    return _by_loop.setdefault(asyncio.get_running_loop(), _Servers())


def start(report: Report) -> None:
    """Connects in the background, so that the first session seldom waits."""
    servers = _current()
    servers.report = report
    servers.starting = asyncio.create_task(servers.follow_the_settings())


async def close() -> None:
    servers = _by_loop.pop(asyncio.get_running_loop(), _Servers())
    if servers.starting:
        servers.starting.cancel()
    for task in servers.retiring:
        task.cancel()
    closing = (connection.close() for connection in servers.connections.values())
    await asyncio.gather(*closing, *servers.retiring, return_exceptions=True)


async def offer(
    names: list[str], allowed: list[str], others: int
) -> tuple[dict[str, Offered], dict[str, Server]]:
    """The allowed tools that fit beside so many others, and what to record of each server.

    Only a server's first start is waited for. One that is down keeps the tools that it last had,
    so the request's cached start does not change, and a call tries it again.
    """
    toolset: dict[str, Offered] = {}
    recorded = {}
    for connection in await _current().connect(names):
        await connection.tried.wait()
        wanted = [name for name in connection.tools if tool_names.is_among(name, allowed)]
        taken = wanted[: max(0, MAX_TOOLS_OFFERED - others - len(toolset))]
        toolset |= {name: connection.tools[name] for name in taken}
        fault = _fault(connection, allowed, left_out=len(wanted) - len(taken))
        recorded[connection.name] = Server(tools=taken, fault=fault)
    return toolset, recorded


def _fault(connection: "Connection", allowed: list[str], left_out: int) -> str:
    server = f"The MCP server {connection.name}"
    if connection.fault:
        return f"{server} was down at this session's last request: {connection.fault}."
    if left_out:
        return (
            f"{server} has more tools than fit in a request, so {left_out:,} were left out. "
            "Choose among them with the option tools."
        )
    named = [name for name in allowed if tool_names.server_of(name) == connection.name]
    missing = set(named) - {*connection.tools, tool_names.all_of(connection.name)}
    return f"{server} does not have {', '.join(sorted(missing))}." if missing else ""


async def call(
    name: str, input: dict[str, object], on_output: Callable[[str], None], memory: Memory
) -> ToolResult:
    server = tool_names.server_of(name)
    for connection in await _current().connect([server]):
        return await connection.call(name, input, on_output, memory)
    return ToolResult(False, f"The settings no longer have the MCP server {server}.", "not sent")
