import asyncio
from functools import partial

from twisted.internet.testing import StringTransport
from twisted.web.http import HTTPChannel, Request

from dashboard.api import backpressure


def test_a_reader_may_fall_behind_for_a_while_and_is_then_dropped(monkeypatch):
    transport, channel = StringTransport(), HTTPChannel()
    channel.makeConnection(transport)
    send = partial(print, Request(channel))  # As Daphne binds it.

    async def stream():
        with backpressure.Backpressure(send) as pressure:
            channel.pauseProducing()
            asyncio.get_running_loop().call_soon(channel.resumeProducing)
            caught_up = await pressure.drained()
            monkeypatch.setattr(backpressure, "PATIENCE_SECONDS", 0)
            channel.pauseProducing()
            return caught_up, await pressure.drained()

    assert asyncio.run(stream()) == (True, False)
    assert transport.disconnected
