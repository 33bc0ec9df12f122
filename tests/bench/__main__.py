import argparse
import asyncio
import compileall
import os
import platform
import tempfile
from pathlib import Path

import psutil

from dashboard.cli.startup import allow_many_connections
from tests.bench import (
    crowd,
    depth,
    growth,
    history,
    hostile,
    idle,
    opencode,
    report,
    sandbox,
    scale,
    sharing,
    snapshots,
    steps,
    tabs,
    versus,
    watching,
)
from tests.bench.rig import Rig
from tests.support.stack import REPOSITORY

SCENARIOS = {
    "steps": steps.compare,
    "depth": depth.late_steps,
    "scale": scale.more_workers,
    "versus": versus.compare,
    "crowd": crowd.many_sessions,
    "idle": idle.with_a_tab_open,
    "controls": sharing.controls,
    "tree": sharing.beside_a_tree,
    "tabs": tabs.many_tabs,
    "stored": growth.many_stored_sessions,
    "long": growth.long_sessions,
    "markdown": hostile.hostile_markdown,
    "snapshots": snapshots.a_real_tree,
    "sandbox": sandbox.sandboxed_commands,
    "watching": watching.watched_folder,
    "history": history.first_import,
}

parser = argparse.ArgumentParser(prog="make bench")
parser.add_argument("scenarios", nargs="*", help=f"any of {', '.join(SCENARIOS)}; default: all")
parser.add_argument("--runs", type=int, default=3, help="the median of this many is reported")
parser.add_argument("--postgres", action="store_true", help="in place of SQLite")
options = parser.parse_args()
if unknown := set(options.scenarios) - set(SCENARIOS):
    parser.error(f"there is no scenario named {', '.join(sorted(unknown))}")
if options.runs < 1:
    parser.error("--runs must be 1 or more")
if "scale" in options.scenarios and not options.postgres:
    parser.error("scale needs --postgres")
chosen = options.scenarios or [name for name in SCENARIOS if name != "scale" or options.postgres]


async def main():
    with (
        tempfile.TemporaryDirectory(prefix="turnwatch-bench-") as folder,
        Rig(Path(folder), options.postgres) as rig,
    ):
        for name in chosen:
            runs = [figures async for figures in SCENARIOS[name](rig, options.runs)]
            print(f"\n## {name}\n\n{report.table(runs)}", flush=True)


if {"steps", "versus"} & set(chosen) and opencode.find():
    opencode.leave_the_network()
allow_many_connections()
for package in ("dashboard", "sessions_app", "workers"):
    compileall.compile_dir(REPOSITORY / package, quiet=1)  # As pip does on installing.
print(
    f"{os.cpu_count()} cores, {psutil.virtual_memory().total >> 30} GiB, {platform.system()},",
    f"Python {platform.python_version()}, {'PostgreSQL' if options.postgres else 'SQLite'},",
    f"load average {os.getloadavg()[0]:.1f}, medians of {options.runs}",
    flush=True,
)
asyncio.run(main())
