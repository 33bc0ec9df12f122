import pytest
from django.db import connection
from django.db.models.signals import post_init
from django.test.utils import CaptureQueriesContext

from sessions_app import told
from sessions_app.models import Part
from tests.support.record import call


def reads(number):
    return [call("read", path=f"file-{each}") for each in range(number)]


def cost_of_a_call(record, calls):
    """The queries that it makes, and the parts that it loads."""
    session, loaded = record.start(), []
    record.reply(session, *calls)
    for _ in range(30):
        record.run_tool(session)

    def count(instance, **_):
        loaded.append(instance)

    post_init.connect(count, Part)
    with CaptureQueriesContext(connection) as queries:
        record.run_tool(session)
    post_init.disconnect(count, Part)
    return len(queries), len(loaded)


@pytest.mark.slow
def test_a_call_costs_the_same_however_many_follow_it(record):
    assert cost_of_a_call(record, reads(35)) == cost_of_a_call(record, reads(120))


@pytest.mark.slow
def test_calls_past_the_limit_are_not_run_and_the_model_is_told(record):
    session = record.start()
    open_attempt = record.stream(session, *reads(456))
    with CaptureQueriesContext(connection) as queries:
        open_attempt.end()
    calls = record.calls(session)
    assert [each.state for each in calls] == ["pending"] * 256 + ["not_run"] * 200
    assert "at most 256 calls" in told.call_result(calls[-1])
    assert len(queries) < 100
