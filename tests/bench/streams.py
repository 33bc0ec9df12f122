"""Streams of stamped chunks, and how late each one reaches its reader.

The lab writes each chunk as "number:microseconds ", on the clock that all processes share.
"""

import asyncio
import re
import time
from contextlib import AsyncExitStack
from dataclasses import dataclass

from tests.bench.meter import Meter

PATIENCE_SECONDS = 400
_STAMP = re.compile(r"(\d+):(\d{7,})")


def prompt(chunks, rate=0):
    """A rate of 0 is as fast as the lab can write."""
    return f"BENCH n={chunks} rate={rate}"


class Arrivals:
    """One reader's. A chunk counts when it first arrives, since a page may be sent it again."""

    def __init__(self):
        self.microseconds = {}
        self._since = time.monotonic_ns() // 1000

    def note(self, text):
        now = time.monotonic_ns() // 1000
        for number, stamp in _STAMP.findall(text):
            if (sent := int(stamp)) > self._since:  # Or it is part of an earlier reply.
                self.microseconds.setdefault(number, now - sent)


@dataclass
class Outcome:
    meter: Meter
    # In milliseconds, sorted.
    latencies: list[float]

    def percentile(self, percent):
        return self.latencies[len(self.latencies) * percent // 100]


async def stream(product, sessions, chunks, rate=0):
    """Watches each session, prompts them all at once, and measures until the last has ended.

    `product.watch(session)` opens a subscription, and yields a coroutine function that reads it
    into an `Arrivals` until the turn has completed.
    """
    created = [await product.create() for _ in range(sessions)]
    return await measure(product, created, created, chunks, rate)


async def measure(product, prompted, watched, chunks, rate):
    readers = [Arrivals() for _ in watched]
    async with AsyncExitStack() as subscriptions, asyncio.timeout(PATIENCE_SECONDS):
        follows = [await subscriptions.enter_async_context(product.watch(s)) for s in watched]
        with Meter(product.pid) as meter:
            await asyncio.gather(
                *(follow(arrivals) for follow, arrivals in zip(follows, readers, strict=True)),
                *(product.send(session, prompt(chunks, rate)) for session in prompted),
            )
    counts = {len(arrivals.microseconds) for arrivals in readers}
    assert counts == {chunks}, f"Readers got {sorted(counts)} of {chunks} chunks."
    return Outcome(meter, sorted(late / 1000 for a in readers for late in a.microseconds.values()))


async def server_events(response):
    """Text that holds one or more whole events."""
    rest = b""
    async for data in response.content.iter_any():
        whole, _, rest = (rest + data).rpartition(b"\n\n")
        yield whole.decode()
