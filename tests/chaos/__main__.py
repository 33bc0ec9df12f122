import argparse
import sys
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path

from tests.chaos.run import Chaos
from tests.support.postgres import Postgres
from tests.support.stack import Stack, Template

parser = argparse.ArgumentParser(prog="make chaos")
parser.add_argument("--sessions", type=int, default=1000)
parser.add_argument("--kills", type=int, default=100)
parser.add_argument("--seed", type=int, default=1)
parser.add_argument("--postgres", action="store_true", help="in place of SQLite")
options = parser.parse_args()

with ExitStack() as cleanup:
    folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="turnwatch-chaos-")))
    postgres = cleanup.enter_context(closing(Postgres())) if options.postgres else None
    template = Template.make(folder / "template", postgres)
    stack = cleanup.enter_context(closing(Stack(folder / "stack", template)))
    began = time.monotonic()
    try:
        report = Chaos(stack, options.sessions, options.kills, options.seed).run()
    except AssertionError:
        print(stack.logs())
        raise
    for name, value in {**vars(report), "seconds": round(time.monotonic() - began)}.items():
        print(f"{name.replace('_', ' ')}: {dict(value) if isinstance(value, dict) else value}")
    if report.problems:
        print(stack.logs())
sys.exit(bool(report.problems))
