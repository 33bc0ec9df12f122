"""Agent work: two steps in three read a file of 8 KB, and the third runs a command that appends."""

import asyncio
import sqlite3
import subprocess
import time
import uuid
from contextlib import closing
from dataclasses import dataclass
from statistics import median
from types import SimpleNamespace

from tests.bench import opencode, step_provider
from tests.bench.meter import Meter
from tests.bench.report import AtMost
from tests.bench.rig import client
from tests.support.client import MODEL

STEPS = 60
SESSIONS = 10
MAX_SECONDS = 600
# What a product does just after its sessions end, such as packing snapshots, counts as their CPU.
TIDYING_SECONDS = 2
# Each with the largest share of opencode's figure that Turnwatch may take.
TARGETS = {
    "Reply's end to next request, 1 session, p50 (ms)": 0.5,
    f"The same, {SESSIONS} sessions": 0.5,
    "CPU for each step, 1 session (ms)": 0.5,
    f"The same, with {SESSIONS}": 0.5,
    f"Wall time, {SESSIONS} sessions of {STEPS} steps (s)": 0.6,
}
STORED = "Stored for each step (KB)"


async def compare(rig, runs):
    url = rig.serve("tests.bench.step_provider")
    for _ in range(runs):
        async with rig.turnwatch(provider=SimpleNamespace(base_url=url)) as turnwatch:
            work = Work.on_turnwatch(turnwatch, url)
            await work.take(1, 6)
            before = _stored_bytes(turnwatch.stack)
            ours = await _figures(work)
            grown = _stored_bytes(turnwatch.stack) - before
            turnwatch.stack.audit()
        rows = {row: {"Turnwatch": figure} for row, figure in ours.items()}
        if opencode.find():
            home = rig.folder()
            project = make_project(home / "project")
            async with opencode.serving(home, url, snapshots=True) as server:
                work = Work.on_opencode(server, url, project)
                await work.take(1, 6)
                for row, theirs in (await _figures(work)).items():
                    rows[row][f"opencode {server.version}"] = theirs
                    rows[row]["Ratio"] = AtMost(ours[row] / theirs, TARGETS[row])
        yield rows | {STORED: {"Turnwatch": AtMost(grown / 1000 / (1 + SESSIONS) / STEPS, 20)}}


async def _figures(work):
    one, many = await work.take(1, STEPS), await work.take(SESSIONS, STEPS)
    figures = [one.turnaround_ms(), many.turnaround_ms(), one.cpu_ms, many.cpu_ms, many.seconds]
    return dict(zip(TARGETS, figures, strict=True))


@dataclass(frozen=True)
class Taken:
    turnarounds: list
    seconds: float
    cpu_ms: float

    def turnaround_ms(self, steps=None):
        chosen = (seconds for step, seconds in self.turnarounds if not steps or step in steps)
        return 1000 * median(chosen)


class Work:
    """`start(prompt)` begins a session in `project`, and returns what waits for its end."""

    def __init__(self, start, pids, provider_url, project):
        self._start, self._pids, self._project = start, pids, project
        self._progress = f"{provider_url}/progress"

    @classmethod
    def on_turnwatch(cls, turnwatch, provider_url):
        project = make_project(turnwatch.stack.workspace())

        async def start(prompt):
            options = {"model": MODEL, "workspace": str(project), "approvals": "auto"}
            session = await turnwatch.post("", prompt=prompt, title="Benchmark", **options)
            return lambda: _until(lambda: _has_completed(turnwatch, session["id"]))

        return cls(
            start, [process.pid for process in turnwatch.stack.processes], provider_url, project
        )

    @classmethod
    def on_opencode(cls, server, provider_url, project):
        async def start(prompt):
            session = await server.create()
            await server.send(session, prompt)
            return lambda: server.wait_for_end(session)

        return cls(start, [server.pid], provider_url, project)

    async def take(self, sessions, steps):
        """Timed to the last request. A run fails unless every command has run once."""
        names = [f"s{uuid.uuid4().hex}" for _ in range(sessions)]
        async with client() as http, asyncio.timeout(MAX_SECONDS):

            async def all_have_finished():
                async with http.get(self._progress) as response:
                    return (await response.json())["finished"] == sessions

            with Meter(*self._pids) as meter:
                began = time.monotonic()
                endings = [await self._start(step_provider.order(steps, name)) for name in names]
                await _until(all_have_finished)
                seconds = time.monotonic() - began
                for ending in endings:
                    await ending()
                await asyncio.sleep(TIDYING_SECONDS)
            async with http.delete(self._progress) as response:
                turnarounds = await response.json()
        commands = [str(step) for step in range(steps) if step_provider.runs_a_command(step)]
        for name in names:
            assert (self._project / f"{name}.log").read_text().split() == commands
        return Taken(turnarounds, seconds, 1000 * meter.cpu_seconds / sessions / steps)


def make_project(folder):
    (folder / "src").mkdir(parents=True)
    for file in range(step_provider.FILES):
        lines = (f"def function_{file}_{n}(value): return value + {n * 7919}\n" for n in range(170))
        (folder / "src" / f"m{file}.py").write_text("".join(lines))
    git = ["git", "-c", "user.name=Bench", "-c", "user.email=bench@example.com"]
    for arguments in (["init", "-qb", "main"], ["add", "."], ["commit", "-qm", "Start"]):
        subprocess.run([*git, *arguments], cwd=folder, check=True)
    return folder


async def _has_completed(turnwatch, session):
    return await turnwatch.status(session) == "completed"


async def _until(holds):
    while not await holds():  # noqa: ASYNC110 - another process is asked.
        await asyncio.sleep(0.05)


def _stored_bytes(stack):
    """The database with its indexes, and the disk's blocks that the snapshots take."""
    if stack.postgres:
        name = stack.database_url.rpartition("/")[2]
        ((database,),) = stack.postgres.execute(f"SELECT pg_database_size('{name}')")
    else:
        with closing(sqlite3.connect(stack.folder.database)) as connection:
            size = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
            ((database,),) = connection.execute(size)
    snapshots = (stack.folder.path / "workspaces").rglob("*")
    return database + sum(path.lstat().st_blocks * 512 for path in snapshots)
