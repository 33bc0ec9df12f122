from datetime import timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone
from msgspec.structs import replace

from sessions_app import actions
from sessions_app.config.schema import Watch
from sessions_app.models import Session, WatchedServer, Worker
from sessions_app.timeline import spending
from sessions_app.timeline.insights import insights
from sessions_app.values import Exchange
from tests.pages import scene
from tests.pages.visitor import Visitor
from tests.support.record import MODEL, OTHER_MODEL, RATE_LIMITED, UNAUTHORIZED, text


def titles(page):
    return [name.text for name in page.one(id="results").all("span", **{"class": "own"})]


def test_a_first_visit_offers_the_demo_and_says_how_to_add_a_provider(db):
    page = Visitor("operator").get("/").one("main")
    assert page.buttons == ["Run the demo"]
    assert "ANTHROPIC_API_KEY" in page.text


def test_the_overview_groups_what_needs_a_person_by_cause_and_counts_it(record, operator):
    scene.build(MODEL, record)

    page = operator.get("/")

    groups = [cause.all("summary")[0].text for cause in page.all(**{"class": "card cause"})]
    assert groups[0].startswith("Waiting for approval 2")
    assert groups[1].startswith("Connection to test dropped 3")
    assert len(groups) == 4
    assert "Restart all 3" in page.buttons
    assert "Migrate billing Survey the schema Subagent dropped" in page.one(id="needs").text
    assert page.one("head").one("title").text == "(7) Overview · Turnwatch"
    assert page.one(id="tally").text.startswith("1 running 4 waiting 7 need you 3 done today")


def test_an_active_row_tells_its_activity_step_heartbeat_and_progress(record, viewer):
    session = scene.working(record, MODEL)

    row = viewer.get("/").one(id=f"active-{session.pk}")

    for words in ("Running shell", "step 4", "heartbeat", "progress", "$0.02"):
        assert words in row.text
    tones = [mark.attributes["data-tone"] for mark in row.all("i")]
    assert tones == ["slate", "green", "slate", "red", "slate", "green", "slate", "blue"]


def test_more_sessions_cost_no_more_queries(record, viewer):
    def count():
        for build in (scene.asking, scene.in_doubt, scene.finished):
            build(record, MODEL)
        with CaptureQueriesContext(connection) as queries:
            viewer.get("/")
            viewer.get("/sessions/?subagents=on")
        return len(queries)

    assert count() == count()


def test_search_and_filters_narrow_the_list(record, viewer):
    ids = scene.build(MODEL, record)
    record.lapse(Session.objects.get(pk=ids["working"]))

    def found(**query):
        return titles(viewer.get("/sessions/", **query))

    assert found(q="bisect reset") == ["Bisect"]
    assert found(status="aborted") == ["Rotate the staging keys"]
    assert found(status="unresponsive") == ["Upgrade Django to 5.2"]
    assert found(status="running") == found(source="opencode") == found(q="\x00'") == []
    assert "Migrate billing" in found(attention="on")
    assert "Explain the cache's eviction rules" not in found(attention="on")
    assert "Bisect" in set(found(subagents="on")) - set(found())


def test_pages_of_the_list_neither_skip_nor_repeat_and_keep_the_filter(record, viewer, monkeypatch):
    monkeypatch.setattr("dashboard.pages.filters.PAGE_SIZE", 2)
    for number in range(5):
        record.start(f"Job {number}")
    record.start("Other")
    Session.objects.update(created_at=timezone.now())

    seen, query = [], "?q=job"
    while query:
        page = viewer.get(f"/sessions/{query}")
        seen += titles(page)
        query = next((link.attributes["href"] for link in page.all("a", rel="next")), None)

    assert seen == [f"Job {number}" for number in (4, 3, 2, 1, 0)]


@pytest.mark.parametrize(
    ("path", "status", "cause"),
    [
        ("/sessions/?cursor=x", 422, "does not name a page"),
        ("/sessions/?status=asleep", 422, "asleep is not one of"),
        ("/insights/?period=1y", 400, "24h, 7d, 30d"),
    ],
)
def test_a_bad_filter_is_named(viewer, path, status, cause):
    assert cause in viewer.get(path, status).text


def test_insights_add_up_outcomes_retries_speed_and_cost(record, viewer):
    session = record.start()
    record.drop(session, failure=RATE_LIMITED)
    record.drop(session, text("Hm"))
    actions.resume(session.pk, "ada")
    record.reply(session, text("Done."), exchange=Exchange(first_output_seconds=0.5))
    record.drop(record.start(model=OTHER_MODEL), failure=UNAUTHORIZED)

    totals = insights("24h").overall
    assert totals.outcomes == {"retried": 1, "interrupted": 1, "completed": 1, "failed": 1}
    assert totals.retries == {"rate_limit": 1}
    assert (totals.first_token, totals.token_count) == (0.5, 1100)
    assert (totals.cost, totals.unpriced) == (pytest.approx(0.0045), 1)
    assert insights("7d", OTHER_MODEL).overall.outcomes == {"failed": 1}
    assert insights("30d", "test").overall.requests == 4

    page = viewer.get("/insights/")
    assert "unknown cost of 1 abandoned attempt" in page.text
    assert len(page.all("svg", role="img")) == len(page.all("table")) - 4 == 5


def test_workers_are_judged_by_their_heartbeat(record, viewer):
    record.stream(record.start(), text("Hm"))
    record.start()
    page = viewer.get("/workers/")
    assert "1 worker alive 1 of 8 slots in use 1 in the queue" in page.text
    assert page.one(id="trust").text.startswith("1 worker queue 1")

    Worker.objects.update(heartbeat_at=timezone.now() - timedelta(minutes=5))

    page = viewer.get("/workers/")
    assert "Silent" in page.text
    assert page.one(id="trust").text.startswith("no worker")


def test_a_watched_server_that_refuses_the_password_is_named_on_every_page(viewer, settings):
    watch = Watch(name="laptop", url="http://127.0.0.1:1", password_env="LAPTOP_PASSWORD")
    settings.TURNWATCH = replace(settings.TURNWATCH, watch=[watch])
    WatchedServer.objects.create(name="laptop", state="unauthorized", cause="HTTP 401")

    for path in ("/", "/workers/"):
        page = viewer.get(path)
        assert "did not accept the password in LAPTOP_PASSWORD" in page.one(id="watching").text
        assert "no contact with laptop" in page.one(id="trust").text
        assert "HTTP 401" not in page.text


def test_a_kept_sum_of_todays_cost_still_counts_what_settles_later(record, monkeypatch):
    monkeypatch.setattr(spending, "WORTH_KEEPING", 1)
    monkeypatch.setattr(spending, "COMMIT_LAG", timedelta())
    start = timezone.now()
    record.reply(record.start(), text("One."))
    second = record.stream(record.start(), text("Two."))
    assert spending.spent_since(start).cost == pytest.approx(0.0045)

    second.end()
    record.drop(record.start(), text("Thr"))
    record.reply(record.start(model="demo/simulated"), text("At an invented price."))

    assert spending.spent_since(start) == (pytest.approx(0.009), 1, 3)
