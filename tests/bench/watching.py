"""What it costs to watch a folder of Claude Code's, and how soon an appended row is on the page."""

import asyncio
import os
import time
from statistics import median, quantiles

from tests.bench.meter import Meter
from tests.bench.report import AtMost
from tests.bench.turnwatch import Turnwatch
from tests.mirrors.claude_code.transcripts import Transcript

TRANSCRIPTS = 3000
IDLE_SECONDS = 60
EARLIER_STEPS, ROWS = 200, 200
DAY = 24 * 3600


async def watched_folder(rig, runs):
    for _ in range(runs):
        home = rig.folder() / "claude"
        home.mkdir()
        for number in range(TRANSCRIPTS):
            old = Transcript(home, age=DAY + number).prompt(f"Task {number}").say()
            os.utime(old.path, (time.time() - old.age,) * 2)
        async with rig.turnwatch() as plain:
            without = await _idle(plain)
            plain.stack.supervisor.stop()
            # By its path, so that no default can lead to the developer's own folder.
            plain.stack.configure(watch=[{"name": "c", "kind": "claude-code", "path": home}])
            plain.stack.env["HOME"] = str(home.parent)
            turnwatch = Turnwatch(plain.stack.up(), plain.http)
            history = await _first_import(turnwatch.through_pages())
            watching = await _idle(turnwatch)
            waits = await _appending(turnwatch.through_pages(), home)
        yield {
            f"Watching {TRANSCRIPTS:,} transcripts": {
                **history,
                "Idle, more than without (% of a core)": AtMost(watching - without, 1),
                "A row to the page, p50 (ms)": median(waits),
                "p99 (ms)": AtMost(quantiles(waits, n=100, method="inclusive")[98], 300),
            }
        }


async def _first_import(pages):
    began, waits = time.perf_counter(), []
    while await asyncio.to_thread(pages.stack.query, "Session.objects.count()") < TRANSCRIPTS:
        asked_at = time.perf_counter()
        await pages.page("/sessions/")
        waits.append((time.perf_counter() - asked_at) * 1000)
        await asyncio.sleep(0.25)
    return {
        "All stored after (s)": time.perf_counter() - began,
        "The list meanwhile, at worst (ms)": max(waits, default=0),
    }


async def _idle(turnwatch):
    await asyncio.sleep(3)
    with Meter(turnwatch.pid) as meter:
        await asyncio.sleep(IDLE_SECONDS)
    return 100 * meter.cpu_seconds / meter.seconds


async def _appending(pages, home):
    live = Transcript(home)
    with live.start_process() as process:
        try:
            live.prompt()
            for step in range(EARLIER_STEPS):
                live.call(id=f"old{step}", command="make").result("A line.\n" * 500, f"old{step}")
            found = (
                "list(Session.objects.filter(external_id=name, state='running').values_list('pk'))"
            )
            while not (ids := await asyncio.to_thread(pages.stack.query, found, name=live.id)):  # noqa: ASYNC110
                await asyncio.sleep(0.5)
            [[session]] = ids
            async with await pages.open_tab(session, await pages.load(session)) as socket:
                return [await _wait_for_row(live, socket, number) for number in range(ROWS)]
        finally:
            process.kill()


async def _wait_for_row(live, socket, number):
    """Calls and their results in turn."""
    await asyncio.sleep(0.2 + number % 7 / 50)
    mark, call_id = f"mark{number}x", f"new{number // 2}"
    began = time.perf_counter()
    live.result(mark, call_id) if number % 2 else live.call(id=call_id, command=mark)
    while mark not in (frame := await socket.receive_str()):
        if frame.startswith('{"ping"'):
            await socket.send_str(frame.replace("ping", "read"))
    return (time.perf_counter() - began) * 1000
