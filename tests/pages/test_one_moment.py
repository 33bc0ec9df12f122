"""A turn ends, on another connection, between two queries of one answer."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from django.db import DatabaseError, connection, connections

from dashboard.access.roles import Role
from dashboard.pages import lists
from dashboard.pages.fragments import joined
from sessions_app.models import Session
from sessions_app.snapshot import one_moment
from tests.support.record import text
from tests.support.waiting import PATIENCE_SECONDS

pytestmark = pytest.mark.django_db(transaction=True)


@contextmanager
def after_the_first_query(write):
    """The reader waits for the write, which would time out if the reader held a lock."""
    pending = [write]

    def write_and_close():
        try:
            pending.pop()()
        finally:
            connections.close_all()

    def intercept(execute, sql, *arguments):
        result = execute(sql, *arguments)
        if pending and 'FROM "sessions_app_' in sql:
            with ThreadPoolExecutor(1) as pool:
                pool.submit(write_and_close).result(PATIENCE_SECONDS)
        return result

    with connection.execute_wrapper(intercept):
        yield
    assert not pending


def test_each_answer_is_one_moment_and_blocks_no_writer(record, viewer):
    def metrics(_):
        lines = viewer.client.get("/metrics").text.splitlines()
        return [line for line in lines if "_seconds" not in line]

    readers = {
        "API": lambda session: viewer.client.get(f"/api/v1/sessions/{session.pk}").json(),
        "metrics": metrics,
        "Overview": lambda _: viewer.get("/").text,
        "Insights": lambda _: viewer.get("/insights/").text,
        "Workers": lambda _: viewer.get("/workers/").text,
        "live Overview": lambda _: joined(lists.overview(Role.VIEWER)),
    }
    torn = []
    for name, read in readers.items():
        session = record.start()
        attempt = record.stream(session, text("Done."))
        before = read(session)
        with after_the_first_query(attempt.end):
            during = read(session)
        assert read(session) != before, name
        torn += [name] * (during != before)
    assert torn == []


@pytest.mark.skipif(connection.vendor != "sqlite", reason="Only there would a write block others")
def test_a_reader_cannot_write_and_leaves_its_connection_as_it_was(record):
    record.start()
    with pytest.raises(DatabaseError, match="readonly"), one_moment(), one_moment():
        Session.objects.update(title="Inside")

    record.start()
    assert Session.objects.update(title="After") == 2
    assert connection.get_autocommit()
