"""The two ways an answer travels, and how each of them breaks."""

import asyncio
import socket
import struct
from abc import ABC, abstractmethod
from contextlib import suppress
from pathlib import Path

from aiohttp import web

from workers.lab.dialects import responses
from workers.lab.dialects.base import Dialect, Encoder, Event, Json, dumps
from workers.lab.script import Fault, HttpError

LABEL = {"server": "turnwatch-lab (simulated)"}
_SOCKETS = Path("/proc/net/tcp")


class Wire(ABC):
    def __init__(self, request: web.Request, dialect: Dialect) -> None:
        self.request = request
        self.dialect = dialect
        # The lab itself is ending the connection, so its end is not the client hanging up.
        self.closing = False

    @abstractmethod
    async def begin(self) -> None: ...

    @abstractmethod
    async def send(self, event: Event) -> None: ...

    @abstractmethod
    async def refuse(self, error: HttpError) -> None: ...

    @abstractmethod
    async def fail(self, fault: Fault, encoder: Encoder) -> None:
        """Any fault but a reset or a stall."""

    async def reset(self) -> None:
        transport = self.request.transport
        if transport is None:
            return
        # A reset discards what is still in flight, and clients drop what they have not handled.
        connection = transport.get_extra_info("socket")
        with suppress(TimeoutError):
            async with asyncio.timeout(5):
                while transport.get_write_buffer_size() or _unread(connection):  # noqa: ASYNC110
                    await asyncio.sleep(0.005)
        await asyncio.sleep(0.03)
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        transport.abort()


def _unread(connection: socket.socket) -> bool:
    """Whether the kernel holds bytes that the client has yet to read. Only Linux tells."""
    try:
        ours, theirs = (
            f":{a[1]:04X}" for a in (connection.getsockname(), connection.getpeername())
        )
        rows = [row.split() for row in _SOCKETS.read_text().splitlines() if theirs in row]
    except OSError:
        return False
    for _, local, remote, _, queues, *_ in rows:
        sending, receiving = (int(size, 16) for size in queues.split(":"))
        ends = (local[-5:], remote[-5:])
        if (ends == (ours, theirs) and sending) or (ends == (theirs, ours) and receiving):
            return True
    return False


class HttpWire(Wire):
    def __init__(self, request: web.Request, dialect: Dialect) -> None:
        super().__init__(request, dialect)
        self.response = web.StreamResponse(
            headers={"content-type": dialect.content_type, **dialect.request_id(), **LABEL}
        )

    async def begin(self) -> None:
        await self.response.prepare(self.request)

    async def send(self, event: Event) -> None:
        await self.begin()
        await self.response.write(event if isinstance(event, bytes) else self.dialect.frame(event))

    async def refuse(self, error: HttpError) -> None:
        status, headers, body = self.dialect.refusal(error)
        headers = {"content-type": "application/json", **self.dialect.request_id(), **headers}
        self.response = web.Response(
            status=status,
            headers=headers | LABEL | {name.lower(): v for name, v in error.headers.items()},
            body=dumps(body) if error.body is None else error.body.encode(),
        )

    async def fail(self, fault: Fault, encoder: Encoder) -> None:
        if fault.kind in ("error_event", "wrapped_error"):
            await self.send(encoder.error(fault.error))
        elif not self.response.prepared and self.request.transport:
            self.request.transport.close()


class SocketWire(Wire):
    def __init__(self, request: web.Request, dialect: Dialect, ws: web.WebSocketResponse) -> None:
        super().__init__(request, dialect)
        self.ws = ws
        self.completed: Json | None = None

    async def begin(self) -> None:
        """The headers went out with the upgrade."""

    async def send(self, event: Event) -> None:
        if isinstance(event, dict) and event.get("type") == "response.completed":
            self.completed = event["response"]
        data = event if isinstance(event, bytes) else dumps(event)
        await self.ws.send_frame(data, web.WSMsgType.TEXT)

    async def refuse(self, error: HttpError) -> None:
        await self.send(responses.wrapped(error))

    async def fail(self, fault: Fault, encoder: Encoder) -> None:
        if fault.kind == "error_event":
            await self.send(encoder.error(fault.error))
        elif fault.kind == "binary_frame":
            await self.ws.send_bytes(b"\x00\xff simulated")
        elif fault.kind != "close":
            await self.refuse(fault.error)
        if fault.kind in ("close", "connection_limit"):
            self.closing = True
            await self.ws.close()
