"""Through Daphne's own request and `send`, so that this fails when either changes."""

import asyncio

from daphne.http_protocol import HTTPFactory
from daphne.server import Server
from twisted.internet.task import Clock
from twisted.internet.testing import StringTransport

from dashboard.api import backpressure


class Wire(StringTransport):
    aborted = False

    def abortConnection(self):
        self.aborted = True


def serve(respond):
    """Runs `respond(pressure, buffer)` as the response to one request, and returns the wire."""
    wire = Wire()

    async def application(scope, receive, send):
        with backpressure.Backpressure(send) as pressure:
            # Twisted pauses this producer while the socket's buffer is full.
            await respond(pressure, wire.producer)

    async def request():
        server = Server(application, endpoints=["unused"])
        server.connections = {}
        factory = HTTPFactory(server)
        factory.reactor = Clock()
        connection = factory.buildProtocol(None)
        connection.makeConnection(wire)
        connection.dataReceived(b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n")
        [details] = server.connections.values()
        await details["application_instance"]

    asyncio.run(request())
    return wire


def test_a_stream_waits_until_its_reader_has_caught_up():
    async def respond(pressure, buffer):
        buffer.pauseProducing()
        drained = asyncio.ensure_future(pressure.drained())
        for _ in range(10):
            await asyncio.sleep(0)
        assert not drained.done()

        buffer.resumeProducing()
        assert await drained

    assert not serve(respond).aborted


def test_a_reader_that_takes_nothing_for_too_long_is_cut_off(monkeypatch):
    monkeypatch.setattr(backpressure, "PATIENCE_SECONDS", 0)

    async def respond(pressure, buffer):
        buffer.pauseProducing()
        assert not await pressure.drained()

    assert serve(respond).aborted
