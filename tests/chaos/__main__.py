"""Seeded sessions with side effects, under random stream faults and kills of real processes."""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
import traceback
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

from tests.chaos import figures, verdict
from tests.chaos.record import Record
from tests.chaos.run import Chaos
from tests.support.postgres import Postgres
from tests.support.stack import Stack, Template

MOST_PROBLEMS_SHOWN = 40
say = partial(print, flush=True)


def campaign(stack, options):
    """Returns the problems."""
    with closing(Chaos(stack, options.sessions, options.kills, options.seed, say)) as chaos:
        try:
            chaos.run()
        except AssertionError:
            return [traceback.format_exc()]
        say("Checking the record against the ledger and the disk.")
        record = Record(stack, chaos.jobs)
        for name, counts in figures.of(chaos, record).items():
            say(f"{name}: {'; '.join(f'{what} {n:,}' for what, n in counts.items())}")
        return verdict.problems(chaos, record)


parser = argparse.ArgumentParser(prog="make chaos")
parser.add_argument("--sessions", type=int, default=1000)
parser.add_argument("--kills", type=int, default=100)
parser.add_argument("--seed", type=int, default=1)
parser.add_argument("--postgres", action="store_true", help="in place of SQLite")
options = parser.parse_args()
if options.sessions < 1 or options.kills < 0:
    parser.error("--sessions must be 1 or more, and --kills 0 or more")

began = time.monotonic()
folder = Path(tempfile.mkdtemp(prefix="turnwatch-chaos-")).resolve()
say(f"The logs, the ledger, the workspaces and the database are in {folder}")
with ExitStack() as cleanup:
    postgres = cleanup.enter_context(closing(Postgres())) if options.postgres else None
    template = Template.make(folder / "template", postgres)
    stack = cleanup.enter_context(closing(Stack(folder / "stack", template)))
    problems = campaign(stack, options)
    if problems and postgres:
        dump = [postgres.programs / "pg_dump", "--file", folder / "database.sql"]
        subprocess.run([*dump, stack.database_url], check=True)

say(f"Problems: {len(problems)}")
say(f"Length: {time.monotonic() - began:.0f} s, with {sum(os.times()[:4]):.0f} s of CPU")
if problems:
    (folder / "problems.txt").write_text("".join(f"{problem}\n" for problem in problems))
    say(*problems[:MOST_PROBLEMS_SHOWN], sep="\n")
    sys.exit(f"The evidence is kept in {folder}")
shutil.rmtree(folder)
