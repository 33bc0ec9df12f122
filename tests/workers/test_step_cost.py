"""What a step asks of the database, counted and not timed."""

from contextlib import closing
from pathlib import Path

import pytest
from django.db import connection

from tests.support.tally import Tally
from tests.support.waiting import PATIENCE_SECONDS
from workers import engine as the_engine
from workers import heartbeat
from workers.engine import Engine
from workers.lab import Lab, call, reply

pytestmark = pytest.mark.django_db(transaction=True)

STEPS = 60
MOST_STATEMENTS = 40


def test_a_late_step_asks_no_more_of_the_database_than_an_early_one(record, configure, monkeypatch):
    monkeypatch.setattr(the_engine, "CHECKPOINT_SECONDS", PATIENCE_SECONDS)
    monkeypatch.setattr(heartbeat, "POLL_SECONDS", PATIENCE_SECONDS)
    with Tally().listening() as tally, Lab() as lab, closing(Engine(slots=1)) as engine:
        configure(providers={"lab": lab.provider()})
        reads = [reply("Next.", call("read", path=f"{n}.txt")) for n in range(STEPS)]
        lab.steps("", *reads, reply("Done."))
        session = record.start(model="lab/simulated")
        for number in range(STEPS):
            Path(session.workspace, f"{number}.txt").write_text("A line of a file.\n" * 100)
        engine.run_turn(record.turn(session).pk).result(PATIENCE_SECONDS)

    assert session.parts.filter(state="completed").count() == STEPS
    # The least of a few, since a heartbeat or a merge of the search index falls into some.
    early, late = min(tally.steps[15:25]), min(tally.steps[50:60])
    assert 0 < late.statements <= early.statements <= MOST_STATEMENTS
    assert late.instructions <= 1.1 * early.instructions
    assert late.instructions or connection.vendor != "sqlite"
