"""500 sessions at once on one worker, a tenth of them watched."""

import asyncio

from tests.bench.meter import Meter
from tests.bench.report import AtMost
from tests.bench.streams import PATIENCE_SECONDS, measure, stream

SESSIONS = 500
WATCHED = 50
RATE = 20
# Long enough that the first still streams when the last has started.
SECONDS_ON_SQLITE, SECONDS_ON_POSTGRES = 40, 120
# How many scripts start sessions side by side.
STARTERS = 4


async def many_sessions(rig, runs):
    chunks = RATE * (SECONDS_ON_POSTGRES if rig.postgres else SECONDS_ON_SQLITE)
    for _ in range(runs):
        async with rig.turnwatch("--concurrency", str(SESSIONS)) as turnwatch:
            await stream(turnwatch, 1, 1)
            connections = []
            counting = asyncio.create_task(_count_connections(rig.postgres, connections))
            figures = await _run(turnwatch, chunks)
            counting.cancel()
        if connections:
            figures["Most connections to PostgreSQL"] = max(connections)
        yield {row: {f"{SESSIONS} sessions": figure} for row, figure in figures.items()}


async def _run(turnwatch, chunks):
    sessions = [await turnwatch.create() for _ in range(SESSIONS)]
    crowd = _Crowd(turnwatch)
    with Meter(turnwatch.pid) as meter:
        watched = await measure(crowd, sessions, sessions[:: SESSIONS // WATCHED], chunks, RATE)
        async with asyncio.timeout(PATIENCE_SECONDS):
            while await crowd.is_busy():  # noqa: ASYNC110
                await asyncio.sleep(0.5)

    def ask(expression):
        return turnwatch.stack.query(expression, ids=sessions)

    texts = ask("Part.objects.filter(session__in=ids).values_list('text', flat=True)")
    stored = sum(
        stamp.startswith(f"{number}:")
        for text in texts
        for number, stamp in enumerate(text.split())
    )
    # Each claim and each cut raises a turn's fence, so 1 means that its first lease held.
    kept = ask("Turn.objects.filter(session__in=ids, state='completed', fence=1).count()")
    spans = ask(
        "[(p.created_at.timestamp(), p.ended_at.timestamp())"
        " for p in Part.objects.filter(session__in=ids)]"
    )
    turnwatch.stack.audit()
    return {
        "Most streams open at once": max(sum(a <= at < b for a, b in spans) for at, _ in spans),
        "Chunks not stored": AtMost(SESSIONS * chunks - stored, 0),
        "Leases lost": AtMost(SESSIONS - kept, 0),
        "p50 (ms)": watched.percentile(50),
        "p99 (ms)": AtMost(watched.percentile(99), 1000),
        "First to last start (s)": max(spans)[0] - min(spans)[0],
        "Whole run (s)": meter.seconds,
        "CPU (s)": meter.cpu_seconds,
        "Peak memory (MiB)": meter.peak_mib,
    }


class _Crowd:
    def __init__(self, turnwatch):
        self.pid, self.watch = turnwatch.pid, turnwatch.watch
        self._turnwatch = turnwatch
        self._starters = asyncio.Semaphore(STARTERS)

    async def send(self, session, text):
        async with self._starters:
            await self._turnwatch.send(session, text)

    async def is_busy(self):
        return await self._turnwatch.has_any("running") or await self._turnwatch.has_any("queued")


async def _count_connections(postgres, counts):
    query = "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'turnwatch'"
    while postgres:
        counts.append((await asyncio.to_thread(postgres.execute, query))[0][0])
        await asyncio.sleep(0.5)
