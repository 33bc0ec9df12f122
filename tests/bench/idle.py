"""What an installation costs while nothing happens, with one tab open."""

import asyncio
import json

from tests.bench.meter import Meter
from tests.bench.report import AtMost
from tests.bench.streams import stream

SESSIONS = 10
SETTLE_SECONDS = 5
SECONDS = 60


async def with_a_tab_open(rig, runs, seconds=SECONDS):
    for _ in range(runs):
        async with rig.turnwatch() as turnwatch:
            await stream(turnwatch, SESSIONS, 5)
            session = await turnwatch.create()
            await turnwatch.send(session, "Hello.")
            await turnwatch.wait_for_end(session)
            sockets = {"Overview": "overview/", "Session": f"sessions/{session}/"}
            shares = {name: await _share(turnwatch, at, seconds) for name, at in sockets.items()}
        yield {"Of one core (%)": {name: AtMost(share, 1) for name, share in shares.items()}}


async def _share(turnwatch, path, seconds):
    url = f"{turnwatch.stack.url}/ws/{path}"
    async with turnwatch.http.ws_connect(url, headers=turnwatch.as_browser) as socket:
        await socket.send_json({"cursor": 0})
        await _stay(socket, min(SETTLE_SECONDS, seconds))
        with Meter(turnwatch.pid) as meter:
            await _stay(socket, seconds)
    return 100 * meter.cpu_seconds / meter.seconds


async def _stay(socket, seconds):
    """As a page does. It ends on a ping, so a tab that is no longer live fails the run."""
    clock = asyncio.get_running_loop().time
    until = clock() + seconds
    while True:
        frame = await socket.receive_str(timeout=6)
        if frame.startswith('{"ping"'):
            await socket.send_json({"read": json.loads(frame)["ping"]})
            if clock() >= until:
                return
