import json

import pytest
from msgspec.structs import replace
from prometheus_client import generate_latest

from dashboard.api.metrics import RecordCollector
from sessions_app import actions, attention
from sessions_app.attention import Action, Reason
from sessions_app.config.schema import Webhook
from sessions_app.models import Session, WebhookMessage
from sessions_app.models.session import STATUSES
from sessions_app.timeline.activity import Look
from tests.pages import scene
from tests.support.record import MODEL, call, task, text

UNREAD = Reason(
    "unread",
    holds=lambda session, turn: turn.answered and session.title == "Report",
    sentence="has a report to read",
    rank=2,
    actions=(Action.DISMISS,),
    heading="Reports to read",
    label="Unread",
    label_on_ancestors="A report below",
    look="stalled",
)


def metrics():
    return generate_latest(RecordCollector()).decode()


def messages():
    return [json.loads(row.body)["text"] for row in WebhookMessage.objects.order_by("pk")]


@pytest.fixture
def report(record, settings):
    """A subagent that is about to answer."""
    settings.TURNWATCH = replace(settings.TURNWATCH, webhooks=[Webhook(url="http://127.0.0.1:1")])
    parent = record.start("Audit")
    record.reply(parent, task("Report"))
    return record.children(parent)[0]


def test_a_new_reason_is_one_entry(record, operator, report, monkeypatch):
    monkeypatch.setitem(attention.REASONS, UNREAD.word, UNREAD)
    record.reply(record.start("Deploy", approvals="ask"), call("shell", command="make"))

    record.reply(report, text("All is well."))

    assert record.fresh(report).attention == record.fresh(report.parent).attention == ["unread"]
    approvals, reports = operator.get("/").one(id="needs").all("details")
    assert approvals.text.startswith("Waiting for approval 1")
    assert reports.text.startswith("Reports to read 1")
    assert "Audit Report Unread" in reports.text
    assert reports.buttons == ["Dismiss"]
    assert "A report below" in operator.get("/sessions/").one(id=f"row-{report.parent_id}").text
    assert 'turnwatch_attention{need="unread"} 1.0' in metrics()
    assert messages()[-1].startswith("“Report” in “Audit” has a report to read.")

    actions.dismiss(report.pk, "ada")

    assert record.fresh(report.parent).attention == []
    assert messages()[-1].startswith("“Report” in “Audit” no longer needs a person.")


def test_a_reason_can_be_listed_without_an_alert(record, report, monkeypatch):
    quiet = Reason(**{**vars(UNREAD), "alerts": False})
    monkeypatch.setitem(attention.REASONS, quiet.word, quiet)

    record.reply(report, text("All is well."))
    assert record.fresh(report).own_attention == "unread"
    actions.dismiss(report.pk, "ada")

    assert messages() == []


def test_every_label_in_the_table_has_a_look():
    labelled = [r for r in attention.REASONS.values() if r.label or r.label_on_ancestors]
    assert {reason.look for reason in labelled} <= set(Look)


def test_rows_filters_and_metrics_agree_on_each_status(record, viewer):
    scene.build(MODEL, record)
    record.lapse(record.start("Lapsed"))
    record.start(None)
    counts, exposed = Session.objects.count_by_status(), metrics()
    assert counts["unresponsive"] == counts["running"] == counts["idle"] == 1

    for status in STATUSES:
        expected = {session.pk for session in Session.objects.all() if session.status == status}
        rows = viewer.get("/sessions/", status=status).one(id="results").all("li")
        assert set(Session.objects.with_status(status).values_list("pk", flat=True)) == expected
        assert [row.attributes["data-status"] for row in rows] == [status] * len(expected)
        assert f'turnwatch_sessions{{status="{status}"}} {len(expected)}.0' in exposed


def test_approvals_stay_above_questions_while_they_are_worked_off(record, viewer):
    for _ in range(2):
        record.reply(record.start(questions=True), call("ask", question="Which?"))
    record.reply(record.start(approvals="ask"), call("shell", command="make"))
    approvals, questions = viewer.get("/").one(id="needs").all("details")
    assert approvals.text.startswith("Waiting for approval 1")
    assert questions.text.startswith("Asks a question 2")
