import asyncio
import socket
from types import SimpleNamespace

import pytest

from workers import pacing

HOUR = 3600


@pytest.fixture
def rounds(monkeypatch):
    published = []
    monkeypatch.setattr(pacing, "doorbell", lambda: SimpleNamespace(stream=published.append))
    return published


@pytest.fixture
def clock(monkeypatch):
    """A rest lasts until the test moves this clock on."""
    clock = SimpleNamespace(now=1.0)
    monkeypatch.setattr(pacing, "time", SimpleNamespace(monotonic=lambda: clock.now))
    monkeypatch.setattr(pacing, "REST_SECONDS_PER_SESSION", HOUR)
    monkeypatch.setattr(pacing, "MAX_REST_SECONDS", HOUR)
    return clock


def run(scenario):
    with asyncio.Runner(loop_factory=pacing.PacedLoop) as runner:
        runner.run(asyncio.wait_for(scenario(runner.get_loop()), 30))


def test_streams_that_wake_together_are_published_together(rounds):
    async def scenario(loop):
        async def speak(session):
            loop.publish((session, "part", 0, "a"))
            loop.publish((session, "part", 1, "b"))

        await asyncio.gather(speak("one"), speak("two"))

    run(scenario)
    assert [[(session, text) for session, _, _, text in deltas] for deltas in rounds] == [
        [("one", "a"), ("one", "b"), ("two", "a"), ("two", "b")]
    ]


def test_a_rest_holds_back_sockets_but_not_timers_or_threads(rounds, clock):
    async def scenario(loop):
        ours, theirs = socket.socketpair()
        with ours, theirs:
            ours.setblocking(False)
            reading = asyncio.create_task(loop.sock_recv(ours, 10))
            loop.publish(("one", "part", 0, "a"))
            await asyncio.sleep(0.001)
            theirs.send(b"more")
            assert await asyncio.to_thread(len, rounds) == 1
            await asyncio.sleep(0.001)
            assert not reading.done()
            clock.now += HOUR
            assert await reading == b"more"

    run(scenario)
