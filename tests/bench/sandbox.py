"""What the sandbox adds to a command: its mounts, its proxy and bubblewrap itself."""

import subprocess
import time
from statistics import median, quantiles

from sessions_app.tools import Context
from sessions_app.tools.sandbox.bounds import Bounds
from sessions_app.tools.shell import Shell, shell
from tests.bench.report import AtMost

COMMANDS = 100


async def sandboxed_commands(rig, runs):
    for _ in range(runs):
        yield measure(rig.folder().resolve())


def measure(folder, commands=COMMANDS):
    data, project = folder / "data", folder / "projects/app"
    data.mkdir()
    subprocess.run(["git", "init", "--quiet", project], check=True)
    private = data / "workspaces/.sandboxes/session"
    bounds = Bounds(project, private, secrets=(data,), roots=(project.parent,))
    # In turns, so that both meet the same load. The first pair starts the helper processes.
    pairs = [(_timed(project, None), _timed(project, bounds)) for _ in range(commands + 1)][1:]
    plain, confined = zip(*pairs, strict=True)
    added = [inside - outside for outside, inside in pairs]
    figures = {
        "Without the sandbox (ms)": median(plain),
        "With it (ms)": median(confined),
        "Added, p50 (ms)": AtMost(median(added), 25),
        "Added, p95 (ms)": quantiles(added, n=20)[-1],
    }
    return {"`true` in a checkout": figures}


def _timed(project, bounds):
    began = time.perf_counter()
    result = shell(Shell("true"), Context(project, frozenset(), print, bounds=bounds))
    assert result.ok, result.output
    return (time.perf_counter() - began) * 1000
