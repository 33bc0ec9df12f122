"""What a branch of its own and the record of changes cost, on a real source tree."""

import shutil
import sysconfig
import time
from datetime import datetime
from itertools import islice, pairwise
from pathlib import Path
from statistics import median

from tests.bench.report import AtMost
from tests.review.repositories import git, write
from tests.support.client import attempts, parts
from workers.lab import Lab, call, reply

FILES = 6000
STEPS = 21
NOTE = "note\n" * STEPS
# The calls differ, or the worker would stop the turn for repeating itself.
WORK = {
    "A read": lambda n: call("read", path="note.txt", offset=n + 1),
    "A command that changes nothing": lambda n: call("shell", command=f"true {n}"),
    "A command that changes a file": lambda n: call("shell", command=f"echo {n} >> note.txt"),
    "A write": lambda n: call("write", path=f"new-{n}.txt", content="x\n"),
}
# A read should add nothing, and this is the noise of the measurement.
MOST_ADDED_MS = {"A read": 5}
IDLE = WORK["A command that changes nothing"]
CHANGE_MANY = "git ls-files -z '*.py' | head -zn 500 | xargs -0 sed -i '$a # Changed.'"


def _make_tree(folder):
    """The Python source of this environment's packages."""
    packages = Path(sysconfig.get_path("purelib"))
    sources = (path for path in sorted(packages.rglob("*.py")) if path.stat().st_size)
    copied = list(islice(sources, FILES))
    assert len(copied) >= 5000, f"only {len(copied)} source files are installed"
    for path in copied:
        target = folder / path.relative_to(packages)
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, target)
    write(folder, {"note.txt": NOTE})
    git(folder, "init", "--quiet")
    git(folder, "add", "--all")
    git(folder, "-c", "gc.auto=0", "commit", "--quiet", "--message", "Begin")
    git(folder, "gc", "--quiet")
    return f"{len(copied):,} files, {sum(path.stat().st_size for path in copied) // 10**6} MB"


async def a_real_tree(rig, runs):
    made = rig.folder()
    size = _make_tree(made)
    for _ in range(runs):
        with Lab(record=False) as lab:
            async with rig.turnwatch(provider=lab.provider()) as turnwatch:
                stack = turnwatch.stack
                source = shutil.copytree(made, stack.projects / "app")
                figures = _measure(stack.api, lab, source, size)
        yield figures


def _measure(api, lab, source, size):
    def run(name, calls, **options):
        lab.steps(name, *map(reply, calls), reply("Done."))
        started = api.start(name, approvals="auto", **options)
        session = api.wait_for(started, lambda found: found["status"] == "completed", 300)
        assert all(part["state"] == "completed" for part in parts(session, "tool"))
        return session

    def step_ms(name, make_call, **options):
        return _step_ms(run(name, map(make_call, range(STEPS)), **options))

    isolated = {"workspace": str(source), "isolation": "branch"}
    tiny = source.with_name("tiny")
    write(tiny, {"note.txt": NOTE})
    step_ms("Warm up.", IDLE)
    # In an empty folder no git is started, so a command there is one without snapshots.
    bare_command = step_ms("Bare.", IDLE)
    bare = {"A read": step_ms("Tiny.", WORK["A read"], workspace=str(tiny)), "A write": None}

    session = run("Many.", [call("shell", command=CHANGE_MANY)], **isolated)
    prepare = parts(session, "tool")[0]
    seconds = (_time(prepare["ended_at"]) - _time(prepare["started_at"])).total_seconds()
    figures = {f"Preparing {size}": {"Time (ms)": AtMost(seconds * 1000, 3000)}}
    for name, make_call in WORK.items():
        figures[name] = {"Time (ms)": (here := step_ms(f"{name}.", make_call, **isolated))}
        if without := bare.get(name, bare_command):
            figures[name]["Added to a step (ms)"] = AtMost(
                here - without, MOST_ADDED_MS.get(name, 100)
            )
    for route in ("changes", "patch"):
        began = time.perf_counter()
        api.request("GET", f"/sessions/{session['id']}/{route}").raise_for_status()
        figures[f"The {route} of 500 files"] = {"Time (ms)": (time.perf_counter() - began) * 1000}
    return figures


def _step_ms(session):
    """From one request to the next."""
    starts = [_time(each["started_at"]) for each in attempts(session) if each["purpose"] == "reply"]
    return median((later - earlier).total_seconds() * 1000 for earlier, later in pairwise(starts))


def _time(text):
    return datetime.fromisoformat(text)
