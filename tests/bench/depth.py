"""The database's work for step 1,000 of one turn, against step 10.

The turn runs in an engine of this module's own process, where its statements can be counted.
"""

import json
import subprocess
import sys
from contextlib import closing
from statistics import mean

from tests.bench import step_provider
from tests.bench.report import AtMost
from tests.bench.steps import make_project
from tests.support.client import MODEL
from tests.support.tally import Tally

# Each is the mean of the twelve steps around it, of which four run a command.
EARLY, LATE, AROUND = 10, 1000, 6
FIGURES = ["Statements", "SQLite's instructions"]


async def late_steps(rig, runs):
    url = rig.serve("tests.bench.step_provider")
    for _ in range(runs):
        with rig.stack(url, max_steps=2 * LATE) as stack:
            steps = _costs_of_a_long_turn(stack)
            stack.audit()
        rows = {}
        for at, name in enumerate(FIGURES):
            early, late = (
                mean(cost[at] for cost in steps[step - AROUND : step + AROUND])
                for step in (EARLY, LATE)
            )
            if early:
                ratio = AtMost(late / early, 1.2)
                rows[name] = {f"Step {EARLY}": early, f"Step {LATE:,}": late, "Ratio": ratio}
        yield rows


def _costs_of_a_long_turn(stack):
    command = [sys.executable, "-m", __name__, make_project(stack.workspace())]
    return json.loads(subprocess.check_output(command, env=stack.env))


def _take_steps(workspace):
    from sessions_app import lifecycle
    from workers.engine import Engine

    prompt = step_provider.order(LATE + AROUND, "long")
    options = {"model": MODEL, "workspace": workspace, "approvals": "auto", "actor": "admin"}
    session = lifecycle.create_session(prompt=prompt, **options)
    with Tally().listening() as tally, closing(Engine(slots=1)) as engine:
        engine.run_turn(session.current_turn_id).result()
    session.refresh_from_db()
    assert session.state == "completed", session.current_turn.error_message
    return tally.steps


if __name__ == "__main__":
    from dashboard.cli.startup import set_up_django

    set_up_django("dashboard.worker_settings")
    print(json.dumps(_take_steps(sys.argv[1])))
