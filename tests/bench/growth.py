"""Whether pages and streams slow down as the record grows."""

import asyncio
import time
from functools import partial
from statistics import median

from tests.bench.meter import Meter
from tests.bench.report import AtMost
from tests.bench.streams import PATIENCE_SECONDS, Arrivals, prompt

REQUESTS = 7
_ADMIN = "/admin/sessions_app"
PAGES = {
    "Overview": "/",
    "Overview, one project's": "/?project=/srv/app",
    "Overview, of a person who has none": "/?person=nobody",
    "Sessions": "/sessions/",
    "Sessions, by status": "/sessions/?status=interrupted",
    "Sessions that need a person": "/sessions/?attention=on",
    "Search, a word in every session": "/sessions/?q=build",
    "Search, a word in 1 of 100": "/sessions/?q=area7x",
    "Search, a word in one copy": "/sessions/?q=ticket42x",
    "Search, a common and a rare word": "/sessions/?q=build+ticket42x",
    "Search, no match": "/sessions/?q=nowhere",
    "Admin, sessions": f"{_ADMIN}/session/",
    "Admin, turns": f"{_ADMIN}/turn/",
    "Admin, attempts": f"{_ADMIN}/attempt/",
    "Admin, parts": f"{_ADMIN}/part/",
    "Admin, events": f"{_ADMIN}/event/",
    "Admin, turns by state": f"{_ADMIN}/turn/?state=completed",
    "Admin, attempts by an error that none has": f"{_ADMIN}/attempt/?error_kind=auth",
    "Admin, parts by that error": f"{_ADMIN}/part/?error_kind=auth",
    "Admin, events by that error": f"{_ADMIN}/event/?error_kind=auth",
    "Admin, search of sessions": f"{_ADMIN}/session/?q=build",
    "Admin, search of attempts": f"{_ADMIN}/attempt/?q=build",
}
RATE = 5000
CHUNKS = 50_000
# Two stretches of one reply, clear of its start and its end.
EARLY, LATE = range(2_000, 14_000), range(37_000, 49_000)


async def many_stored_sessions(rig, runs):
    async with (
        rig.turnwatch(seed=["sessions", 10_000]) as small,
        rig.turnwatch(seed=["sessions", 100_000]) as large,
    ):
        for _ in range(runs):
            figures = {}
            for name, path in PAGES.items():
                few, many = await _milliseconds([partial(t.page, path) for t in (small, large)])
                figures[name] = _growth("10,000 (ms)", few, "100,000 (ms)", many)
            yield figures


async def long_sessions(rig, runs):
    async with rig.turnwatch(seed=["steps", 200, 2000]) as turnwatch:
        pages = turnwatch.through_pages()
        sessions = turnwatch.stack.query(
            "Session.objects.order_by('pk').values_list('pk', flat=True)"
        )

        async def open_session(session):
            await (await pages.open_tab(session, await pages.load(session))).close()

        loads = [partial(open_session, session) for session in sessions]
        # All before any reply is streamed, since that would be on the page.
        openings = [await _milliseconds(loads) for _ in range(runs)]
        for opening in openings:
            early, late = zip(*[await _chunk_costs(pages, s) for s in sessions], strict=True)
            rows = {
                "Opening the page and its socket (ms)": opening,
                "CPU per chunk, early in a reply (µs)": early,
                "CPU per chunk, late in that reply (µs)": late,
            }
            yield {row: _growth("200 steps", a, "2,000 steps", b) for row, (a, b) in rows.items()}


def _growth(small_name, small, large_name, large):
    return {small_name: small, large_name: large, "Ratio": AtMost(large / small, 2)}


async def _milliseconds(loads):
    """They take turns, so that a busy moment on the machine slows them all."""
    times = {load: [] for load in loads}
    for load in loads * REQUESTS:
        began = time.perf_counter()
        await load()
        times[load].append((time.perf_counter() - began) * 1000)
    return [median(taken) for taken in times.values()]


async def _chunk_costs(pages, session):
    arrivals, costs, cursor = Arrivals(), [], await pages.load(session)

    async def reach(count):
        while len(arrivals.microseconds) < count:  # noqa: ASYNC110
            await asyncio.sleep(0.01)
        return len(arrivals.microseconds)

    async with pages.watch(session, cursor) as follow, asyncio.timeout(PATIENCE_SECONDS):
        following = asyncio.create_task(follow(arrivals))
        await pages.send(session, prompt(CHUNKS, RATE))
        for stretch in (EARLY, LATE):
            first = await reach(stretch.start)
            with Meter(pages.pid) as meter:
                last = await reach(stretch.stop)
            costs.append(meter.cpu_seconds * 1e6 / (last - first))
        await following
    return costs
