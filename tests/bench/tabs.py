"""Many tabs on one session, and tabs that stop reading."""

from tests.bench.streams import measure, stream

TABS = 200
STALLED = 10
# Chunks, and their rate. The long reply is more than a tab may leave unread.
ORDINARY = 500, 50
LONG = 150_000, 15_000
CASES = {
    "1 tab": (1, 0, ORDINARY),
    f"{TABS} tabs": (TABS, 0, ORDINARY),
    f"Long reply, {1 + STALLED} tabs": (1 + STALLED, 0, LONG),
    f"The same, but {STALLED} of them do not read": (1, STALLED, LONG),
}


async def many_tabs(rig, runs):
    for _ in range(runs):
        yield {name: await _figures(rig, *case) for name, case in CASES.items()}


async def _figures(rig, reading, stalled, reply):
    async with rig.turnwatch() as turnwatch:
        pages = turnwatch.through_pages()
        await stream(pages, 1, 1)
        session = await pages.create()
        _kept_open = [await pages.open_tab(session) for _ in range(stalled)]
        outcome = await measure(pages, [session], [session] * reading, *reply)
    return {
        "p50 (ms)": outcome.percentile(50),
        "p99 (ms)": outcome.percentile(99),
        "CPU (s)": outcome.meter.cpu_seconds,
        "Memory at the end (MiB)": outcome.meter.end_mib,
    }
