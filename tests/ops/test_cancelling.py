"""A loop that tries again after an error still ends when it is cancelled."""

import asyncio

import pytest

from dashboard.live import rings
from sessions_app.cancelling import set_within
from sessions_app.config.schema import McpServer
from tests.support.waiting import PATIENCE_SECONDS
from workers.mcp.connection import Connection


def test_a_cancellation_that_comes_together_with_the_event_is_kept():
    async def scenario():
        event = asyncio.Event()
        waiting = asyncio.create_task(set_within(event, PATIENCE_SECONDS))
        await asyncio.sleep(0)
        event.set()
        waiting.cancel()
        await waiting

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(scenario())


@pytest.mark.parametrize(
    ("owner", "method", "start"),
    [
        (rings._Subscriber, "_converse", lambda: asyncio.create_task(rings._Subscriber().run())),
        (Connection, "_serve", lambda: Connection("t", McpServer(command=["t"]), list)._keeping),
    ],
    ids=["Redis", "MCP"],
)
def test_a_connection_that_fails_as_it_is_closed_is_not_made_again(
    owner, method, start, monkeypatch
):
    async def scenario():
        connected, tries = asyncio.Event(), []

        async def fail_to_close(*_):
            tries.append(1)
            if not connected.is_set():
                connected.set()
                try:
                    await asyncio.Future()
                finally:
                    raise OSError("Broken pipe")
            raise asyncio.CancelledError

        monkeypatch.setattr(owner, method, fail_to_close)
        loop = start()
        await connected.wait()
        loop.cancel()
        await asyncio.wait([loop])
        return len(tries)

    assert asyncio.run(scenario()) == 1
