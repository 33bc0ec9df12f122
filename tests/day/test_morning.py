"""The reader's day, the narrowed Overview, and Insights' figures against their lists."""

import json
from datetime import UTC, datetime, timedelta
from urllib.parse import parse_qsl, urlsplit
from zoneinfo import ZoneInfo

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone
from msgspec.structs import replace

from dashboard.pages import charts, figures
from dashboard.pages.narrowing import ZONE_COOKIE
from sessions_app import actions, sweeper
from sessions_app.config.schema import Webhook
from sessions_app.models import Session, WebhookMessage
from sessions_app.timeline.insights import insights
from sessions_app.timeline.scope import Scope
from tests.support.record import task, text


def follow(visitor, link, here=""):
    address = urlsplit(link.attributes["href"])
    query = dict(parse_qsl(address.query, keep_blank_values=True))
    return visitor.get(address.path or here, **query)


def of_person(session, name):
    Session.objects.filter(pk=session.pk).update(created_by=name)
    return session


def test_today_begins_at_the_readers_midnight(record, viewer, monkeypatch):
    midnight = Scope(zone=ZoneInfo("Asia/Kathmandu")).midnight
    for moment in (midnight - timedelta(seconds=1), midnight):
        with monkeypatch.context() as clock:
            clock.setattr(timezone, "now", lambda moment=moment: moment)
            record.reply(session := record.start(), text("Done."))
    one = figures.dollars(record.fresh(session).cost_usd)
    viewer.client.cookies[ZONE_COOKIE] = "Asia%2FKathmandu"

    *_, done, cost = viewer.get("/").one(id="tally").all("a")

    assert (done.text, cost.text) == ("1 done today", f"{one} cost today")
    assert len(follow(viewer, done).one(id="results").all("li")) == 1
    assert follow(viewer, cost).one(id="by-person").all("a")[0].text == one


@pytest.mark.parametrize("zone", ["../../etc/passwd", "Europe", "Mars/Olympus", "%00", "x" * 900])
def test_an_unknown_zone_is_utc(record, viewer, zone):
    record.reply(record.start(), text("Done."))
    viewer.client.cookies[ZONE_COOKIE] = zone
    assert "in UTC time" in viewer.get("/insights/").text


@pytest.mark.parametrize(("day", "hours"), [((3, 29), 23), ((10, 25), 25), ((7, 1), 24)])
def test_a_day_on_which_the_clocks_change_has_all_its_hours(db, monkeypatch, day, hours):
    monkeypatch.setattr(timezone, "now", lambda: datetime(2026, *day, 12, tzinfo=UTC))
    found = insights("today", scope=Scope(zone=ZoneInfo("Europe/Berlin")))
    for totals in found.by_time.values():
        totals.outcomes["completed"] = 1
    assert len(charts.of(found)[0].table) == hours


def test_a_narrowed_overview_counts_what_its_links_list(record, viewer):
    mine = of_person(record.start("Mine"), "viewer")
    record.reply(mine, task("Below mine"))
    record.drop(record.children(mine)[0], text("Half"))
    record.drop(record.start("Theirs"), text("Half"))

    page = viewer.get("/", person="viewer").one("main")

    assert "Below mine" in page.one(id="needs").text
    assert "Theirs" not in page.text
    for tile in page.one(id="tally").all("a")[:4]:
        assert len(follow(viewer, tile).one(id="results").all("li")) == int(tile.one("b").text)
    for narrowing in ({"source": "codex"}, {"project": "/elsewhere\0"}):
        assert "Nothing here needs you" in viewer.get("/", **narrowing).text


def test_the_finished_webhook_names_the_work_that_changed_the_same_files(finish, settings):
    hook = Webhook(url="http://127.0.0.1:1/", events=["finished"])
    settings.TURNWATCH = replace(settings.TURNWATCH, webhooks=[hook])
    first = finish({"a.txt": "one\n"}, title="First")
    finish({"b.txt": "apart\n", "new.txt": "one\ntwo\n"})
    finish({"a.txt": "two\n"})

    alone, apart, rival = (json.loads(each.body) for each in WebhookMessage.objects.order_by("pk"))
    assert alone["data"]["shares_files_with"] == apart["data"]["shares_files_with"] == []
    assert rival["data"]["shares_files_with"] == [
        {"session_id": str(first.pk), "title": "First", "files": 1}
    ]
    assert "It changed 1 file, +1 -1." in alone["text"]
    assert "It changed 2 files, +3 -1." in apart["text"]
    assert "It shares files, and may conflict, with “First”." in rival["text"]


def test_work_is_narrowed_reviewed_in_turn_and_summed(finish, source, record, viewer):
    mine = of_person(finish({"a.txt": "one\n"}, title="Mine"), "viewer")
    theirs, kept = finish({"a.txt": "two\n"}, title="Theirs"), finish({"b.txt": "three\n"})
    actions.keep(kept.pk, "admin")
    record.reply(record.start(), text("No project."))

    [row] = viewer.get("/", person="viewer", project=source).one(id="ready").all("li")
    assert "Conflicts with “Theirs”" in row.text

    def after(session, **query):
        return viewer.client.get(f"/sessions/{session.pk}/next-review/", query)["Location"]

    assert after(mine) == f"/sessions/{theirs.pk}/changes/?round=1"
    assert after(kept) == after(theirs, backwards=1) == f"/sessions/{mine.pk}/changes/?round=1"
    assert after(mine, person="viewer") == "/?person=viewer"

    page = viewer.get("/insights/")
    assert "33% kept: 1 of 3" in page.one(id="shares").text
    assert [cell.text for cell in page.one(id="by-project").all("th", scope="row")] == [
        *("app", "No project")
    ]
    for link in (*page.one(id="by-project").all("a"), *page.one(id="by-person").all("a")):
        listed = follow(viewer, link, "/insights/").one(id="work")
        if link.text.isdecimal():
            assert len(listed.all("li")) == int(link.text)
        else:
            assert f"{link.text} in this period" in listed.one("h2").text


def test_the_checked_share_counts_only_work_whose_check_passed(finish, record, viewer):
    record.run_tool(finish({"a.txt": "one\n"}, title="Passed", check="true"))
    record.run_tool(finish({"a.txt": "two\n"}, check="false", check_retries=0), ok=False)
    finish({"a.txt": "three\n"})

    tile = viewer.get("/insights/").one(id="shares").all("a")[1]

    assert tile.text == "33% checked: 1 of 3"
    assert follow(viewer, tile, "/insights/").one(id="work").one("li").one("a").text == "Passed"


@pytest.mark.parametrize("narrowing", [{}, {"person": "admin"}])
def test_more_rows_cost_the_overview_no_more_queries(record, viewer, narrowing):
    def add_and_load():
        record.drop(first := record.start(), text("Half"))
        record.start(after=str(record.start(after=str(first.pk)).pk))
        record.reply(record.start(), text("Done."))
        record.reply(record.start(), task("Look"))
        sweeper.Rounds().sweep()
        with CaptureQueriesContext(connection) as queries:
            rows = viewer.get("/", **narrowing).one("main").all("li")
        return len(rows), len(queries)

    (few, queries), (more, queries_for_more) = add_and_load(), add_and_load()
    assert (more, queries_for_more) == (2 * few, queries)
