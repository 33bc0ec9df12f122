import asyncio
import socket
from typing import IO, Any

from daphne.http_protocol import HTTPFactory
from daphne.server import Server, reactor
from django.conf import settings

from dashboard.api.stream import Application, Message, Receive, Send
from dashboard.live.protocol import SendsAnySize
from dashboard.serving.bodies import BoundedRequest
from dashboard.serving.transport import EagerTransport

MAX_SOCKET_MESSAGE_BYTES = 2**20
CHUNK_BYTES = 2**20
_SPOOL = "turnwatch.spool"


class WebServer(Server):  # type: ignore[misc]
    """Serves on a socket that is already open."""

    def __init__(self, application: Application, listener: socket.socket) -> None:
        behind_proxy = settings.BEHIND_PROXY
        super().__init__(
            _with_spooled_bodies(application),
            endpoints=["adopted"],
            ready_callable=self._adopt_listener,
            server_name="turnwatch",
            websocket_max_message_size=MAX_SOCKET_MESSAGE_BYTES,
            websocket_max_frame_size=MAX_SOCKET_MESSAGE_BYTES,
            proxy_forwarded_address_header="X-Forwarded-For" if behind_proxy else None,
            proxy_forwarded_proto_header="X-Forwarded-Proto" if behind_proxy else None,
        )
        # Daphne insists on an endpoint, but its own for an open socket takes only IPv4.
        self.endpoints: list[str] = []
        self._listener = listener

    def create_application(self, protocol: Any, scope: dict[str, Any]) -> Any:
        spool = getattr(protocol, "spool", None)
        return super().create_application(protocol, {**scope, _SPOOL: spool} if spool else scope)

    def _adopt_listener(self) -> None:
        self.ws_factory.protocol = SendsAnySize
        self._listener.setblocking(False)
        listener = self._listener
        port = reactor.adoptStreamPort(listener.fileno(), listener.family, _Factory(self))
        port.transport = EagerTransport


class _Factory(HTTPFactory):  # type: ignore[misc]
    def buildProtocol(self, address: object) -> Any:
        protocol = super().buildProtocol(address)
        protocol.requestFactory = BoundedRequest
        return protocol


def _with_spooled_bodies(application: Application) -> Application:
    async def serve(scope: Message, receive: Receive, send: Send) -> None:
        spool: IO[bytes] | None = scope.pop(_SPOOL, None)
        if spool is None:
            return await application(scope, receive, send)

        async def spool_first() -> Message:
            if not spool.closed and (chunk := await asyncio.to_thread(spool.read, CHUNK_BYTES)):
                return {"type": "http.request", "body": chunk, "more_body": True}
            spool.close()
            return await receive()  # Daphne's own body, which is empty, ends the request.

        with spool:
            return await application(scope, spool_first, send)

    return serve
