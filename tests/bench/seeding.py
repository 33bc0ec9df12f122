"""Fills a stack's database through the lifecycle, before any worker runs.

python -m tests.bench.seeding sessions 100000
python -m tests.bench.seeding steps 200 2000
"""

import sys

from django.conf import settings
from django.db import transaction

from dashboard.cli.startup import set_up_django

set_up_django("dashboard.worker_settings")

# These load models, which needs Django set up first.
from sessions_app import lifecycle  # noqa: E402
from sessions_app.ids import new_id  # noqa: E402
from sessions_app.lifecycle.change import changing  # noqa: E402
from sessions_app.values import ToolResult  # noqa: E402
from sessions_app.vocabulary import AttemptState, Finish  # noqa: E402
from tests.bench import copying  # noqa: E402
from tests.support.client import MODEL  # noqa: E402
from tests.support.record import USAGE, Record, call, text  # noqa: E402

ORIGINALS = 20
REVIEWS = {1: "open", 2: "kept", 3: "kept", 4: "discarded"}
_WORK = {"repository": "/srv/app", "files_changed": 3, "lines_added": 41, "lines_removed": 6}
ANSWER = text("The build passes again. The cause was a stale lock file, which I removed.")
_GO_ON = lifecycle.Verdict(AttemptState.COMPLETED, lifecycle.Verdict.Then.GO_ON, Finish.TOOL_CALLS)


def sessions(record, count):
    """Of two steps each. One in twenty is interrupted, and needs a person.

    One waits for review, two were kept and one discarded. They have the columns that lists read,
    and no clones.
    """
    for number in range(ORIGINALS):
        session = record.start(f"Find out why the build of service {number} fails.", model=MODEL)
        record.reply(session, text("I will run it."), call("shell", command="make test"))
        record.run_tool(session, "2 passed, 1 failed")
        (record.reply if number else record.drop)(session, ANSWER)
        if review := REVIEWS.get(number):
            _give_work(session, review)
    copying.multiply(count // ORIGINALS - 1)


def _give_work(session, review):
    with changing(session.pk, "admin") as change:
        vars(change.root).update(review=review, **_WORK)
        if review != "open":
            change.emit(change.root, f"session.{review}")


@transaction.atomic
def steps(record, *lengths):
    """One session of each length, in turns as long as a turn may be."""
    per_turn = settings.TURNWATCH.runner.max_steps
    for length in lengths:
        session = record.start(None, model=MODEL)
        for _ in range(length // per_turn):
            lifecycle.submit_prompt(session.pk, "Go on.", "admin")
            lease = record.lease(session)
            for step in range(per_turn - 1):
                _run(lease, f"make test-{step}")
            record.reply(session, ANSWER)


def _run(lease, command):
    """A step without its request, which would load the whole history each time."""
    attempt = lifecycle.start_attempt(lease, lifecycle.Asking(origin=""))
    parts = [(new_id(), call("shell", command=command))]
    lifecycle.end_attempt(lease, attempt.pk, lifecycle.Outcome(parts, USAGE), _GO_ON)
    running = lifecycle.advance(lease).call
    lifecycle.finish_tool(lease, running.pk, ToolResult(True, "3 passed"))


if __name__ == "__main__":
    {"sessions": sessions, "steps": steps}[sys.argv[1]](Record(), *map(int, sys.argv[2:]))
