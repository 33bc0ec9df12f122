"""1,000 sessions at once on one worker, 50 of them watched."""

import asyncio

from tests.bench.meter import Meter
from tests.bench.report import AtMost
from tests.bench.streams import PATIENCE_SECONDS, measure, stream

SESSIONS = 1000
WATCHED = 50
RATE = 20
# Long enough that the first still streams when the last has started.
SECONDS = 60
# How many scripts start sessions side by side.
STARTERS = 4
# These are sent first and timed. The rest are sent once a worker has taken them all.
TIMED_STARTS = 500


async def many_sessions(rig, runs):
    for _ in range(runs):
        async with rig.turnwatch("--concurrency", str(SESSIONS)) as turnwatch:
            await stream(turnwatch, 1, 1)
            connections = []
            counting = asyncio.create_task(_count_connections(rig.postgres, connections))
            figures = await _run(turnwatch, RATE * SECONDS)
            counting.cancel()
        if connections:
            figures["Most connections to PostgreSQL"] = max(connections)
        yield {row: {f"{SESSIONS:,} sessions": figure} for row, figure in figures.items()}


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
    starts = sorted(start for start, _ in spans)
    most_open = max(sum(a <= at < b for a, b in spans) for at in starts)
    return {
        "Most streams open at once": most_open,
        "Short of all at once": AtMost(SESSIONS - most_open, 0),
        "Chunks not stored": AtMost(SESSIONS * chunks - stored, 0),
        "Leases lost": AtMost(SESSIONS - kept, 0),
        "p50 (ms)": watched.percentile(50),
        "p99 (ms)": AtMost(watched.percentile(99), 1000),
        f"First to {TIMED_STARTS}th start (s)": AtMost(starts[TIMED_STARTS - 1] - starts[0], 10),
        "First to last start (s)": starts[-1] - starts[0],
        "Whole run (s)": meter.seconds,
        "CPU (s)": meter.cpu_seconds,
        "Peak memory (MiB)": meter.peak_mib,
    }


class _Crowd:
    def __init__(self, turnwatch):
        self.pid, self.watch = turnwatch.pid, turnwatch.watch
        self._turnwatch = turnwatch
        self._starters = asyncio.Semaphore(STARTERS)
        self._asked = self._sent = 0
        self._timed_are_taken = asyncio.Event()

    async def send(self, session, text):
        self._asked += 1
        if self._asked > TIMED_STARTS:
            await self._timed_are_taken.wait()
        async with self._starters:
            await self._turnwatch.send(session, text)
        self._sent += 1
        if self._sent == TIMED_STARTS:
            while await self._turnwatch.has_any("queued"):  # noqa: ASYNC110
                await asyncio.sleep(0.5)
            self._timed_are_taken.set()

    async def is_busy(self):
        return await self._turnwatch.has_any("running") or await self._turnwatch.has_any("queued")


async def _count_connections(postgres, counts):
    query = "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'turnwatch'"
    while postgres:
        counts.append((await asyncio.to_thread(postgres.execute, query))[0][0])
        await asyncio.sleep(0.5)
