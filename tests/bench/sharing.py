"""What a person and a small session feel of other work on the same worker."""

import asyncio
import time
from itertools import accumulate, chain
from operator import mul
from statistics import median, quantiles

from tests.bench.report import AtMost
from tests.support.client import MODEL
from workers.lab import Lab, call, reply, text

BUSY_SESSIONS = 50
PEOPLE = 4
PRESSES = 25
# Subagents of each session, level by level: 1,028 in all.
FAN_OUT = (4, 16, 15)
# The run ends once the tree has this many.
SUBAGENTS = 1000
SMALL_STEPS = 3
# Half a second a reply, which is quicker than any hosted model.
PACED = {"rate": 50}
WORDS = text(*["word "] * 25)


async def controls(rig, runs, sessions=BUSY_SESSIONS, presses=PRESSES):
    """Start and Stop beside sessions that take steps as fast as the worker can."""
    for _ in range(runs):
        with Lab(record=False) as lab:
            lab.script("Busy", lambda seen: reply("On it.", _write(seen.step)))
            lab.script("Stream", reply(text(*["word "] * 3000), **PACED))
            async with rig.turnwatch(provider=lab.provider()) as turnwatch:
                busy = [await _start(turnwatch, "Busy") for _ in range(sessions)]
                people = [_press_often(turnwatch, presses) for _ in range(PEOPLE)]
                times = list(chain.from_iterable(await asyncio.gather(*people)))
                still_busy = [await turnwatch.status(each) == "running" for each in busy]
        yield {
            name: {
                "p50 (ms)": median(seconds) * 1000,
                "p99 (ms)": AtMost(quantiles(seconds, n=100, method="inclusive")[98] * 1000, 1000),
                "Sessions busy to the end": sum(still_busy),
            }
            for name, seconds in zip(("Start", "Stop"), zip(*times, strict=True), strict=True)
        }


async def beside_a_tree(rig, runs, fan_out=FAN_OUT, samples=10):
    """A session of a few steps, alone and then again and again while a large tree works."""
    for _ in range(runs):
        with Lab(record=False) as lab:
            _script_tree(lab, fan_out)
            steps = [reply(WORDS, _write(step), **PACED) for step in range(SMALL_STEPS - 1)]
            lab.steps("Small", *steps, reply(WORDS, **PACED))
            async with rig.turnwatch(provider=lab.provider()) as turnwatch:
                alone = [await _time_small(turnwatch) for _ in range(4)][1:]
                root, beside = await _start(turnwatch, "Level 0"), []
                size = 1 + min(SUBAGENTS, sum(accumulate(fan_out, mul)))
                while len(beside) < samples or await _count(turnwatch, root) < size:
                    beside.append(await _time_small(turnwatch))
                grown = await _count(turnwatch, root)
                still_open = await _count(turnwatch, root, current_turn__ended_at=None)
                _, stop = await _timed(turnwatch.post(f"/{root}/cancel"))
        figures = {
            "Small session alone (s)": median(alone),
            "Beside the tree, median, as a ratio": AtMost(median(beside) / median(alone), 2),
            "Beside the tree, slowest, as a ratio": AtMost(max(beside) / median(alone), 2),
            "Subagents in the tree": grown - 1,
            "Of its sessions, open at the end": still_open,
            "Stop of the tree (s)": stop,
        }
        yield {row: {"": figure} for row, figure in figures.items()}


def _write(number):
    return call("write", path=f"{number}.txt", content="Done.")


def _script_tree(lab, fan_out):
    for level, width in enumerate(fan_out):
        tasks = [
            call("task", description=f"Part {number}", prompt=f"Level {level + 1}")
            for number in range(width)
        ]
        lab.steps(f"Level {level}", reply(*tasks), reply("Gathered."))
    lab.script(f"Level {len(fan_out)}", reply(WORDS, **PACED))


async def _start(turnwatch, prompt):
    return (await turnwatch.post("", model=MODEL, prompt=prompt, approvals="auto"))["id"]


async def _timed(work):
    began = time.monotonic()
    return await work, time.monotonic() - began


async def _until(condition):
    while not await condition():  # noqa: ASYNC110
        await asyncio.sleep(0.25)


async def _press_often(turnwatch, presses):
    return [await _start_and_stop(turnwatch) for _ in range(presses)]


async def _start_and_stop(turnwatch):
    session, start = await _timed(_start(turnwatch, "Stream"))

    async def runs():
        return await turnwatch.status(session) == "running"

    await _until(runs)
    _, stop = await _timed(turnwatch.post(f"/{session}/cancel"))
    return start, stop


async def _time_small(turnwatch):
    began = time.monotonic()
    session = await _start(turnwatch, "Small")
    await turnwatch.wait_for_end(session)
    return time.monotonic() - began


async def _count(turnwatch, root, **filters):
    count = "Session.objects.filter(root=root, **filters).count()"
    return await asyncio.to_thread(turnwatch.stack.query, count, root=root, filters=filters)
