"""The lab as its user holds it: a server in a thread, its scripts and what it has seen."""

import asyncio
import socket
from collections.abc import Callable, Sequence
from threading import Thread
from typing import Any, Literal, Self, TypeVar, get_args

from aiohttp import web

from sessions_app.config.schema import Protocol, Provider
from workers.lab.playbook import WAIT_SECONDS, Entry, Playbook, Script
from workers.lab.seen import Rules, Seen
from workers.lab.server import Server

T = TypeVar("T")
Transport = Literal["sse", "websocket"]
MODEL = "simulated"
PROTOCOLS: tuple[Protocol, ...] = get_args(Protocol)
TRANSPORTS: tuple[tuple[Protocol, Transport], ...] = (
    *((protocol, "sse") for protocol in PROTOCOLS),
    ("openai-responses", "websocket"),
)
_BACKLOG = 1024


class Lab:
    """Listens on loopback only. With `record` off it keeps no requests, and so does not grow."""

    def __init__(self, port: int = 0, *, rules: Rules | None = None, record: bool = True) -> None:
        self.port = port
        self._accounts = {"": rules or Rules()}
        self._book = Playbook(record)

    def __enter__(self) -> Self:
        listener = socket.create_server(("127.0.0.1", self.port), backlog=_BACKLOG)
        self.port = listener.getsockname()[1]
        self._loop = asyncio.new_event_loop()
        self._stopping = asyncio.Event()
        self._thread = Thread(target=self._run, args=[listener], name="lab", daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._loop.call_soon_threadsafe(self._stopping.set)
        self._thread.join()

    def _run(self, listener: socket.socket) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._serve(listener))

    async def _serve(self, listener: socket.socket) -> None:
        app = Server(self._book, self._accounts).application()
        runner = web.AppRunner(
            app, handler_cancellation=True, access_log=None, shutdown_timeout=0.01
        )
        await runner.setup()
        await web.SockSite(runner, listener, backlog=_BACKLOG).start()
        await self._stopping.wait()
        await runner.cleanup()

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}"

    def provider(
        self,
        protocol: Protocol = "openai-chat",
        transport: Transport = "sse",
        *,
        rules: Rules | None = None,
        **settings: Any,
    ) -> Provider:
        """With `rules` it is a new account, whose signatures no other account accepts."""
        url = self.url
        if rules:
            account = str(len(self._accounts))
            self._accounts[account] = rules
            url += f"/accounts/{account}"
        defaults: dict[str, Any] = {
            "base_url": url + ("/v1" if protocol.startswith("openai") else ""),
            "models": [MODEL],
            "region": "us-east-1" if protocol == "bedrock" else "",
        }
        return Provider(protocol=protocol, transport=transport, **defaults | settings)

    def script(
        self,
        marker: str,
        *answers: Entry,
        summary: Entry | None = None,
        context_window: int | None = None,
    ) -> Script:
        """Answers in order of arrival. The marker "" takes the requests that match no other.

        `summary` answers the requests that offer no tools, without using up an answer.
        """
        return self._book.add(Script(self._book, marker, [answers], summary, context_window))

    def steps(
        self,
        marker: str,
        *steps: Entry | Sequence[Entry],
        summary: Entry | None = None,
        context_window: int | None = None,
    ) -> Script:
        """Answers by `Seen.step`. A list holds one step's answers, in order of arrival."""
        lists = [step if isinstance(step, Sequence) else [step] for step in steps]
        return self._book.add(Script(self._book, marker, lists, summary, context_window))

    @property
    def requests(self) -> list[Seen]:
        return list(self._book.requests)

    @property
    def rejected(self) -> list[Seen]:
        return [seen for seen in self.requests if seen.rejection]

    def wait_for(self, condition: Callable[[], T], timeout: float = WAIT_SECONDS) -> T:
        """The condition is tried whenever a request arrives, reaches a gate or ends."""
        return self._book.wait(condition, "a condition", timeout)

    def wait_at(self, gate: str, count: int = 1, timeout: float = WAIT_SECONDS) -> None:
        self._book.wait(lambda: self._book.held[gate] >= count, f"the gate {gate!r}", timeout)

    def release(self, gate: str) -> None:
        """Opens the gate for good, whether or not a stream has reached it."""
        self._loop.call_soon_threadsafe(lambda: self._book.gate(gate).set())
