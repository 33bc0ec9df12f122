"""What another session's page feels of a reply that is built to stall Markdown."""

import asyncio
import time
from statistics import median

from tests.bench.meter import Meter
from tests.bench.report import AtMost
from tests.bench.streams import Arrivals, stream
from workers.lab import Lab, reply, text


def _sparse_table(number):
    heads = "".join(f"|{number}.{column}" for column in range(250))
    return f"{heads}|\n{'|-' * 250}|\n" + "".join(f"|{row}\n" for row in range(250)) + "\n"


# The pieces differ, or the worker would stop the reply for repeating itself.
REPLIES = {
    "10 C blocks of 15,000 blank lines": [
        f"```c\nint a{number}" + "\n" * 15_000 + ";\n```\n\n" for number in range(10)
    ],
    "100 sparse tables of 250 columns": [_sparse_table(number) for number in range(100)],
    "A 300 KB link used 75,000 times": [
        f"[a]: https://example.com/{'/'.join(map(str, range(52_000)))}\n\n",
        "".join(f"[a]{number} " for number in range(75_000)),
    ],
}


async def hostile_markdown(rig, runs):
    for _ in range(runs):
        with Lab(record=False) as lab:
            for name, pieces in REPLIES.items():
                lab.script(name, reply(text(*pieces)))
            async with rig.turnwatch(provider=lab.provider()) as turnwatch:
                pages = turnwatch.through_pages()
                await stream(pages, 1, 1)
                small = await pages.create()
                await pages.send(small, "BENCH n=5 rate=0")
                await pages.wait_for_end(small)
                figures = {name: await _beside(pages, name, small) for name in REPLIES}
        yield figures


async def _beside(pages, prompt, small):
    async def watch_and_load():
        session = await pages.create()
        async with pages.watch(session) as follow:
            await asyncio.gather(follow(Arrivals()), pages.send(session, prompt))
        return await pages.page(f"/sessions/{session}/")

    waits = []
    with Meter(pages.pid) as meter:
        hostile = asyncio.create_task(watch_and_load())
        while not hostile.done():
            began = time.perf_counter()
            await (await pages.open_tab(small, await pages.load(small))).close()
            waits.append((time.perf_counter() - began) * 1000)
    return {
        "Shown after (s)": meter.seconds,
        "Peak memory (MiB)": AtMost(meter.peak_mib, 1024),
        "Its page (KB)": len(await hostile) // 1000,
        "Opening another page, p50 (ms)": median(waits),
        "At worst (ms)": AtMost(max(waits), 1000),
    }
