"""What a step asks of the database, counted and not timed."""

from contextlib import closing
from itertools import pairwise

import pytest
from django.db import connection
from django.db.backends.signals import connection_created

from tests.support.waiting import PATIENCE_SECONDS
from workers import engine as the_engine
from workers import heartbeat
from workers.engine import Engine
from workers.lab import Lab, call, reply

pytestmark = pytest.mark.django_db(transaction=True)

STEPS = 60
# A count of SQLite's own instructions, which unlike one of statements sees a scan.
INSTRUCTIONS_PER_TICK = 10


class Tally:
    """Of every connection that is opened while it listens."""

    def __init__(self):
        self.statements, self.ticks, self.at_each_step = 0, 0, []

    def watch(self, connection, **_):
        if self._count not in connection.execute_wrappers:
            connection.execute_wrappers.append(self._count)
        if connection.vendor == "sqlite":
            connection.connection.set_progress_handler(self._tick, INSTRUCTIONS_PER_TICK)

    def least(self, first, last):
        """Whether two writes share a commit is up to the threads, so each is the least of a few."""
        spans = list(pairwise(self.at_each_step))[first:last]
        return [min(after[at] - before[at] for before, after in spans) for at in (0, 1)]

    def _count(self, execute, sql, *rest):
        if sql.startswith("INSERT INTO sessions_app_attempt"):
            self.at_each_step.append((self.statements, self.ticks))
        self.statements += not sql.startswith(("SAVEPOINT", "RELEASE"))
        return execute(sql, *rest)

    def _tick(self):
        self.ticks += 1


def test_a_late_step_asks_no_more_of_the_database_than_an_early_one(record, configure, monkeypatch):
    monkeypatch.setattr(the_engine, "CHECKPOINT_SECONDS", PATIENCE_SECONDS)
    monkeypatch.setattr(heartbeat, "POLL_SECONDS", PATIENCE_SECONDS)
    tally = Tally()
    connection_created.connect(tally.watch)
    with Lab() as lab, closing(Engine(slots=1)) as engine:
        configure(providers={"lab": lab.provider()})
        reads = [reply("Next.", call("read", path=f"{n}.txt")) for n in range(STEPS)]
        lab.steps("", *reads, reply("Done."))
        session = record.start(model="lab/simulated")
        for number in range(STEPS):
            with open(f"{session.workspace}/{number}.txt", "w") as file:
                file.write("A line of a file.\n" * 100)
        engine.run_turn(record.turn(session).pk).result(PATIENCE_SECONDS)
    connection_created.disconnect(tally.watch)

    assert session.parts.filter(state="completed").count() == STEPS
    early_statements, early_ticks = tally.least(14, 24)
    late_statements, late_ticks = tally.least(50, 60)
    print(early_statements, late_statements, early_ticks, late_ticks)
    assert late_statements <= early_statements + 2 <= 55
    if connection.vendor == "sqlite":
        assert 0 < late_ticks <= 1.1 * early_ticks
