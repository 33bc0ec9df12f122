"""Turnwatch beside opencode, and beside a direct read of the provider, on the same streams."""

import asyncio
from contextlib import asynccontextmanager

from tests.bench import opencode
from tests.bench.report import AtMost
from tests.bench.rig import client
from tests.bench.streams import server_events, stream
from workers.lab import MODEL

RATE = 50
SECONDS = 10
FLOOD = 20_000
# Each with the largest share of opencode's figure that Turnwatch may take.
TARGETS = {
    "1 session, p50 latency (ms)": 0.2,
    "50 sessions, p50 (ms)": 0.75,
    "50 sessions, p99 (ms)": 0.25,
    "50 sessions, CPU (s)": 0.6,
    "50 sessions, peak memory (MiB)": 0.8,
    f"{FLOOD:,} chunks at once (s)": 0.8,
}


async def compare(rig, runs):
    for _ in range(runs):
        async with client() as http:
            columns = {"Lab alone": await _figures(Direct(rig, http))}
        async with rig.turnwatch() as turnwatch:
            ours = {"Event stream": await _figures(turnwatch)}
        async with rig.turnwatch() as turnwatch:
            ours["Page socket"] = await _figures(turnwatch.through_pages())
        columns |= ours
        if opencode.find():
            async with opencode.serving(rig.folder(), rig.lab_url) as server:
                theirs = columns[f"opencode {server.version}"] = await _figures(server)
            for name, figures in ours.items():
                columns[f"{name} / opencode"] = {
                    row: AtMost(figures[row] / theirs[row], limit) for row, limit in TARGETS.items()
                }
        yield {row: {name: cells[row] for name, cells in columns.items()} for row in TARGETS}


async def _figures(product):
    await stream(product, 1, 1)
    await stream(product, 1, 500)  # Both warm it up.
    one = await stream(product, 1, RATE * SECONDS, RATE)
    fifty = await stream(product, 50, RATE * SECONDS, RATE)
    flood = await stream(product, 1, FLOOD)
    latencies = [one.percentile(50), fifty.percentile(50), fifty.percentile(99)]
    costs = [fifty.meter.cpu_seconds, fifty.meter.peak_mib, flood.meter.seconds]
    return dict(zip(TARGETS, latencies + costs, strict=True))


class Direct:
    """The floor: no product at all. A session is the future of its response."""

    def __init__(self, rig, http):
        self.pid = rig.lab.pid
        self._url, self._http = f"{rig.lab_url}/chat/completions", http

    async def create(self):
        return asyncio.Future()

    async def send(self, session, prompt):
        body = {"model": MODEL, "stream": True, "messages": [{"role": "user", "content": prompt}]}
        session.set_result(await self._http.post(self._url, json=body))

    @asynccontextmanager
    async def watch(self, session):
        async def follow(arrivals):
            async with await session as response:
                async for text in server_events(response):
                    arrivals.note(text)

        yield follow
