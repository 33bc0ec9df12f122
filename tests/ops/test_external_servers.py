"""Redis and PostgreSQL as people really run them."""

from contextlib import closing

import pytest
import redis
from playwright.sync_api import expect

from dashboard.supervisor import valkey
from sessions_app.doorbell import CHANGES_GROUP, session_group
from tests.stories.props import card, path_of, watch
from tests.support.insider import Insider
from tests.support.pgbouncer import put_behind_pgbouncer
from tests.support.processes import accepts
from tests.support.waiting import wait_until
from workers.lab import gate, reply

IDLE_LIMIT = """(
    db := __import__("django.db").db,
    db.transaction.set_autocommit(False),
    cursor := db.connection.cursor(),
    cursor.execute("SHOW idle_in_transaction_session_timeout"),
    cursor.fetchone()[0],
)[-1]"""


@pytest.mark.slow
def test_an_open_page_outlives_a_redis_whose_url_has_options(new_stack, tabs, closed_port):
    url = f"redis://127.0.0.1:{closed_port}?db=3&password=p%40ss&health_check_interval=1"
    stack = new_stack(env={"REDIS_URL": url}, runner={"lease_seconds": 30})
    options = f"--port {closed_port} --bind 127.0.0.1 --requirepass p@ss --dir {stack.path}"
    command = [valkey.binary(), *options.split(), "--save", ""]
    server = stack.spawn("redis", command, lambda _: accepts(closed_port)).wait_until_ready()
    stack.up()
    words = ["Before, ", gate("away"), "during, ", gate("back"), "after.", gate("end")]
    stack.lab.script("Outage", reply(*words))
    session = stack.api.start("Outage")
    page = watch(tabs, stack, path_of(session))
    expect(card(page, "attempt", "streaming")).to_contain_text("Before,")

    server.kill()
    stack.lab.release("away")
    expect(card(page, "attempt", "streaming")).to_contain_text("Before, during,")
    expect(page.locator("#trust")).to_contain_text("Redis is away")
    sent_meanwhile = stack.api.start("Sent while Redis is away")

    server.start()
    with redis.Redis.from_url(url) as client:
        names = (CHANGES_GROUP, session_group(session["id"]))
        groups = {f"asgi__group__{name}".encode() for name in names}
        wait_until(lambda: groups <= set(client.pubsub_channels()), "the web to listen again")
        stack.lab.release("back")
        expect(card(page, "attempt", "streaming")).to_contain_text("Before, during, after.")
        expect(page.locator("#trust")).not_to_contain_text("Redis is away")
        assert stack.api.settled(sent_meanwhile)["status"] == "completed"
        assert list(client.info("keyspace")) == ["db3"]
    stack.lab.release("end")
    expect(card(page, "turn", "completed")).to_be_visible()
    assert "Starting it again" not in stack.supervisor.log


@pytest.mark.slow
def test_everything_works_behind_pgbouncer(new_stack, closed_port):
    stack = new_stack("postgres", runner={"lease_seconds": 30})
    direct = stack.env["DATABASE_URL"]
    put_behind_pgbouncer(stack, closed_port)
    try:
        session = stack.up().api.run("Through the pooler")

        assert session["status"] == "completed"
        assert stack.api.get(f"/sessions/{session['id']}/export")
        assert "turnwatch_last_hour_attempts{" in stack.api.request("GET", "/../../metrics").text
        with closing(Insider(stack.env)) as insider:
            assert insider.evaluate("len(list(Event.objects.iterator(chunk_size=1)))", {}) > 1
            assert insider.evaluate(IDLE_LIMIT, {}) == "30s"
    finally:
        stack.env["DATABASE_URL"] = direct


@pytest.mark.slow
@pytest.mark.parametrize(
    ("query", "limit"),
    [("", "4s"), ("?options=-c%20idle_in_transaction_session_timeout%3D9s", "9s")],
)
def test_postgresql_ends_a_transaction_that_idles_for_a_lease(new_stack, query, limit):
    stack = new_stack("postgres")
    stack.env["DATABASE_URL"] += query
    assert stack.query(IDLE_LIMIT) == limit
