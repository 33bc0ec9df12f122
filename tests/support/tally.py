"""Counts what each step of a turn asks of the database, in an engine of this process."""

from contextlib import contextmanager
from typing import NamedTuple

from django.db.backends.signals import connection_created

_INSTRUCTIONS_PER_TICK = 10


class Cost(NamedTuple):
    statements: int
    # SQLite's own, which unlike a count of statements sees a scan. None is counted on PostgreSQL.
    instructions: int


class Tally:
    """`steps[n]` is the cost from the start of request n to the start of the next."""

    def __init__(self):
        self.steps = [Cost(0, 0)]

    @contextmanager
    def listening(self):
        """To every connection that is opened meanwhile."""
        connection_created.connect(self._watch)
        try:
            yield self
        finally:
            connection_created.disconnect(self._watch)

    def _watch(self, connection, **_):
        if self._count not in connection.execute_wrappers:
            connection.execute_wrappers.append(self._count)
        if connection.vendor == "sqlite":
            connection.connection.set_progress_handler(self._tick, _INSTRUCTIONS_PER_TICK)

    def _count(self, execute, sql, *rest):
        if sql.startswith("INSERT INTO sessions_app_attempt"):
            self.steps.append(Cost(0, 0))
        # Whether two writes share a commit is up to the threads.
        is_framing = sql.startswith(("BEGIN", "SAVEPOINT", "RELEASE")) or "lastcommit" in sql
        self._add(Cost(not is_framing, 0))
        return execute(sql, *rest)

    def _tick(self):
        self._add(Cost(0, _INSTRUCTIONS_PER_TICK))

    def _add(self, more):
        self.steps[-1] = Cost(*map(sum, zip(self.steps[-1], more, strict=True)))
