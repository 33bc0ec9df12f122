"""Steps a second with more Celery workers on PostgreSQL, and the database's own share."""

from tests.bench.meter import Meter
from tests.bench.rig import client
from tests.bench.steps import Work
from tests.bench.turnwatch import Turnwatch

SESSIONS = 24
STEPS = 30


async def more_workers(rig, runs):
    url = rig.serve("tests.bench.step_provider")
    for _ in range(runs):
        yield {f"{workers} at once": await _figures(rig, url, workers) for workers in (1, 2, 4)}


async def _figures(rig, url, workers):
    with rig.stack(url) as stack:
        # With no slot to spare, every worker gets its share of the sessions.
        stack.start(workers=workers, concurrency=SESSIONS // workers)
        async with client() as http:
            work = Work.on_turnwatch(Turnwatch(stack, http), url)
            await work.take(SESSIONS, 3)
            with Meter(rig.postgres.process.pid) as database:
                taken = await work.take(SESSIONS, STEPS)
        stack.audit()
    database_ms = 1000 * database.cpu_seconds / SESSIONS / STEPS
    return {
        "Steps a second": SESSIONS * STEPS / taken.seconds,
        "Turnwatch's CPU for a step (ms)": taken.cpu_ms,
        "PostgreSQL's (ms)": database_ms,
        "Its share (%)": 100 * database_ms / (database_ms + taken.cpu_ms),
        "Cores in use": (database_ms + taken.cpu_ms) * SESSIONS * STEPS / 1000 / taken.seconds,
    }
