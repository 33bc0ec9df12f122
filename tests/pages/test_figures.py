"""A figure equals the list that it opens, and a row says what happened."""

import html
import json
from datetime import timedelta

import pytest
from django.utils import timezone
from msgspec.structs import replace

from sessions_app import actions
from sessions_app.config.schema import Webhook
from sessions_app.models import Attempt, Session, WebhookMessage, Worker
from sessions_app.timeline import fleet, triage
from sessions_app.timeline.activity import rows
from sessions_app.timeline.insights import insights
from sessions_app.values import Failure
from sessions_app.vocabulary import ErrorKind
from tests.pages import scene
from tests.support.record import MODEL, OTHER_MODEL, UNAUTHORIZED, call, task, text

NOT_FOUND = Failure(ErrorKind.INVALID_REQUEST, quote="No model <b>x</b>. Did you mean y?")


def tiles(page):
    return {
        tile.text.removeprefix(tile.one("b").text).strip(): tile
        for tile in page.one(id="tally").all("a")
    }


def titles(scope):
    return [name.text for name in scope.all("span", **{"class": "own"})]


def test_each_count_on_the_overview_is_the_length_of_its_list(record, viewer, monkeypatch):
    with monkeypatch.context() as earlier:
        yesterday = timezone.now() - timedelta(days=1)
        earlier.setattr(timezone, "now", lambda: yesterday)
        record.reply(record.start("Yesterday"), text("Done."))
    scene.build(MODEL, record)
    twice = record.start("Twice")
    for _ in range(2):
        record.reply(twice, text("Done."))
        actions.submit_prompt(twice.pk, "Again.", "ada")
    overview = viewer.get("/")

    said, listed = {}, {}
    for name in ("running", "waiting", "need you", "done today"):
        tile = tiles(overview)[name]
        said[name] = int(tile.one("b").text)
        opened = viewer.get(tile.attributes["href"])
        listed[name] = len(titles(opened.one("main")))

    assert said == listed == {"running": 1, "waiting": 5, "need you": 7, "done today": 3}
    assert overview.one("head").one("title").text.startswith("(7)")


def test_todays_cost_is_the_cost_on_the_page_that_it_opens(record, viewer):
    for model in (MODEL, MODEL, MODEL, "demo/simulated"):
        record.reply(record.start(model=model), text("Done."))
    Attempt.objects.update(cost_usd=1)
    midnight = timezone.now().replace(hour=0, minute=0, second=0, microsecond=0)
    first = Attempt.objects.order_by("pk")[0]
    Attempt.objects.filter(pk=first.pk).update(started_at=midnight - timedelta(seconds=1))

    tile = tiles(viewer.get("/"))["cost today"]

    assert tile.one("b").text == "$2.00"
    assert "$2.00 for" in viewer.get(tile.attributes["href"]).text


def test_a_cost_with_an_estimate_is_only_a_lower_bound(record, viewer):
    record.reply(record.start(), text("Done."))
    Attempt.objects.update(cost_usd=1, estimated_usd=2)
    assert tiles(viewer.get("/"))["cost today"].one("b").text == "≥ $1.00"
    assert "≥ $1.00 for" in viewer.get("/insights/").text


def test_insights_count_turns_and_each_count_opens_its_turns(record, viewer):
    scene.in_doubt(record, MODEL)
    for model in (MODEL, MODEL, OTHER_MODEL):
        record.reply(record.start(model=model), text("Done."))

    page = viewer.get("/insights/")

    assert insights("24h").overall.completed_percent == 100
    assert "75% of 4 turns completed" in page.text
    links = [cell.all("a") for cell in page.one(id="turns-by-model").all("td")]
    opened = {}
    for [link] in filter(None, links):
        listed = titles(viewer.get(f"/insights/{link.attributes['href']}").one(id="turns"))
        assert len(listed) == int(link.text)
        opened[link.attributes["aria-label"]] = listed
    assert opened[f"1 aborted turn of {MODEL}"] == ["Rotate the staging keys"]
    assert len(opened) == 5


def test_the_controls_say_what_narrows_the_rows(record, viewer):
    record.reply(record.start("Parent"), task("Child"))

    page = viewer.get("/sessions/", status="queued")
    assert titles(page) == ["Child"]
    assert "checked" in page.one("input", name="subagents").attributes

    options = viewer.get("/insights/", model="gone/model").one("select", name="model").all("option")
    assert [option.text for option in options if "selected" in option.attributes] == ["gone/model"]


def test_every_live_worker_is_counted_and_listed(record, viewer, monkeypatch):
    monkeypatch.setattr(fleet, "MAX_PROCESSES", 2)
    Worker.objects.bulk_create(Worker(name=f"more-{n}", slots=1) for n in range(3))

    page = viewer.get("/workers/")

    assert page.one(id="trust").text.startswith("4 workers")
    assert "4 workers alive 0 of 11 slots" in page.text
    assert page.text.count("Alive") == 4


def test_a_restarted_subagent_counts_the_steps_of_all_its_turns(record):
    parent = record.start()
    record.reply(parent, task("Survey"))
    [child] = record.children(parent)
    for _ in range(2):
        record.reply(child, call("shell", command="ls"))
        record.run_tool(child)
    record.drop(child, text("The"))
    actions.resume(child.pk, "ada")
    record.reply(child, text("Done."))

    [row] = rows(Session.objects.for_reading().filter(pk=child.pk))
    assert row.steps_done == 3


def test_approvals_come_first_however_much_fails_later(record, viewer, monkeypatch):
    monkeypatch.setattr(triage, "MAX_ROWS", 3)
    old = record.start("Old")
    record.reply(record.start("Deploy", approvals="ask"), call("shell", command="make"))
    for number in range(5):
        record.drop(record.start(f"Failure {number}"), failure=UNAUTHORIZED)
    record.drop(old, failure=UNAUTHORIZED)

    needs = viewer.get("/").one(id="needs")

    assert titles(needs) == ["Deploy", "Failure 3", "Failure 4", "Old"]
    assert "3 more" in needs.text


def test_completed_is_ordered_by_end(record, viewer, monkeypatch):
    monkeypatch.setattr(triage, "RECENT_ROWS", 2)
    old, *later = (record.start(title) for title in ("Old", "Second", "Third"))
    for session in (*later, old):
        record.reply(session, text("Done."))

    assert titles(viewer.get("/").one(id="recent")) == ["Old", "Third"]


@pytest.mark.parametrize(
    ("ending", "words"),
    [
        (scene.in_doubt, "./rotate.sh --env staging"),
        (lambda record, _: record.drop(record.start(), failure=NOT_FOUND), NOT_FOUND.quote),
    ],
    ids=["command in doubt", "provider's words"],
)
def test_a_row_and_a_webhook_name_the_particulars(record, viewer, settings, ending, words):
    settings.TURNWATCH = replace(settings.TURNWATCH, webhooks=[Webhook(url="http://127.0.0.1:1")])

    ending(record, MODEL)

    assert words in viewer.get("/").one(id="needs").text
    assert html.escape(words) in json.loads(WebhookMessage.objects.get().body)["text"]


def test_a_call_is_approved_on_the_overview_only_where_it_is_shown_whole(record, operator):
    for length in (1000, triage.MAX_ASKED_CHARACTERS):
        record.reply(record.start(approvals="ask"), call("shell", command=f"{'x' * length} END"))

    short, long = operator.get("/").one(id="needs").all("li")

    assert ("END" in short.text, "Approve" in short.buttons) == (True, True)
    assert (long.buttons, long.all("a")[-1].text) == ([], "Review")
    assert len(long.text) < 1000
