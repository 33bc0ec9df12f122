"""What a session's page and the API say of failures, causes, costs and counts."""

from functools import partial

import pytest
from msgspec.structs import replace

from dashboard.pages.session_page import ATTEMPTS_PER_PAGE
from dashboard.pages.views import session as views
from sessions_app import actions, lifecycle
from sessions_app.lifecycle import steps
from sessions_app.models import Attempt, Session
from sessions_app.timeline import tree
from sessions_app.tools.output import Output
from sessions_app.values import ToolResult
from tests.pages.test_session_page import sentence, take_steps
from tests.support.record import RATE_LIMITED, UNAUTHORIZED, call, task, text


def fail_a_call(record, session, command="make"):
    record.reply(session, call("shell", command=command))
    record.run_tool(session, "No rule.", ok=False, summary="exit 2")


def in_the_api(visitor, session):
    return visitor.client.get(f"/api/v1/sessions/{session.pk}").json()


def opened(visitor, fold):
    return visitor.get(fold.attributes["data-loads"])


def test_nothing_reads_a_plain_green_completed_over_failed_calls(record, viewer):
    session = record.start()
    fail_a_call(record, session)
    record.reply(session, text("Done."))

    page = viewer.get(session).one("main")

    assert sentence(page) == "Completed, with 1 failed call."
    assert "Completed, with 1 failed call" in page.one("footer").text
    assert page.all(data_tone="green") == []
    assert in_the_api(viewer, session)["turns"][0]["failed_calls"] == 1


@pytest.mark.slow
def test_a_link_reaches_a_failure_however_far_back_and_the_gap_can_be_filled(
    record, viewer, monkeypatch
):
    monkeypatch.setattr(views, "MAX_ATTEMPTS_FROM_A_LINK", ATTEMPTS_PER_PAGE)
    session = record.start()
    fail_a_call(record, session, "make <first>")
    take_steps(record, session, 2 * ATTEMPTS_PER_PAGE + 2)
    [link] = opened(viewer, viewer.get(session).one(id="failures").one("details")).all("a")
    assert "make <first>" in link.text
    path, _, card_id = link.attributes["href"].partition("#")

    page = viewer.get(path)

    assert page.one(id=card_id).attributes["data-state"] == "failed"
    gap = page.one(data_kind="gap")
    rest = viewer.get(gap.one("button").attributes["hx-get"])
    assert rest.buttons == []
    loaded = [a.attributes["id"] for part in (page, rest) for a in part.all(data_kind="attempt")]
    assert sorted(loaded) == sorted(f"attempt-{a.pk}" for a in session.attempts.all())


def test_the_providers_sentence_follows_ours_as_text(record, viewer):
    session = record.start()
    record.drop(session, failure=replace(RATE_LIMITED, quote="Slow <down>."))
    assert viewer.get(session).one(data_kind="attempt").one("q").text == "Slow <down>."
    record.drop(session, failure=replace(UNAUTHORIZED, quote="Key <b>old</b> expired."))

    page = viewer.get(session)

    assert page.one(id="verdict").one("q").text == "Key <b>old</b> expired."
    quotes = [attempt.one("q").text for attempt in page.all(data_kind="attempt")]
    assert quotes == ["Slow <down>.", "Key <b>old</b> expired."]
    assert in_the_api(viewer, session)["error"]["quote"] == "Key <b>old</b> expired."


def test_what_a_kill_cut_lasted_at_least_so_long(record, viewer):
    session = record.start()
    record.reply(session, call("shell", command="make deploy"))
    record.lose_worker(session)

    page = viewer.get(session)

    assert "at least" in page.one(data_kind="tool").text
    assert "at least" in page.one(id="waterfall").one("summary").text
    assert "at least" in page.one(id="waterfall").all("title")[-1].text


def test_a_restarted_childs_steps_are_those_on_its_page(record, viewer):
    parent = record.start(on_subagent_drop="wait")
    record.reply(parent, task("Survey"))
    [child] = record.children(parent)
    take_steps(record, child, 2)
    record.drop(child, text("So far"))
    actions.resume(child.pk, "ada")
    take_steps(record, child, 1)
    assert "step 4" in viewer.get(parent).one(data_kind="tool").text
    record.reply(child, text("Done."))

    assert len(viewer.get(child).all(data_kind="attempt", data_state="completed")) == 4
    assert "4 steps" in viewer.get(parent).one(data_kind="tool").text


def test_a_diffs_count_of_lines_is_what_it_opens(record, viewer):
    session = record.start()
    record.reply(session, call("edit", path="a", old="b", new="c"))
    record.run_tool(session, "Edited.", diff="--- a/a\n+++ b/a\n@@ -0,0 +1,50 @@\n" + "+x\n" * 50)

    fold = viewer.get(session).one(data_kind="tool").one("details")

    assert fold.one("summary").text == f"Show all {len(opened(viewer, fold).all('span'))} lines"


def test_a_count_over_part_of_a_large_tree_says_at_least(record, viewer, monkeypatch):
    monkeypatch.setattr(tree, "MAX_SESSIONS", 2)
    parent = record.start()
    record.reply(parent, task("One"), task("Two"), task("Three"))
    assert sentence(viewer.get(parent)) == "Waiting for at least 2 subagents."


def test_a_cost_with_an_estimate_is_a_lower_bound_and_the_budget_says_what_it_counted(
    record, viewer
):
    session = record.start(budget_usd=5)
    record.stream(session, text("A long reply"))
    Attempt.objects.update(cost_usd=0.25, estimated_usd=0.3, findings=["Read <offset> as 2."])
    Session.objects.update(cost_usd=0.25, estimated_usd=0.3, unpriced_attempts=1)

    page, answer = viewer.get(session), in_the_api(viewer, session)

    assert "≥ $0.25" in page.one(**{"class": "step"}).attributes["title"]
    assert "≥ $0.25" in page.one(id="verdict").text
    assert "budget counts an estimated $0.30" in page.one(id="verdict").text
    assert "does not count" not in page.text
    assert "Read <offset> as 2." in page.one(data_kind="attempt").text
    assert answer["estimated_usd"] == answer["turns"][0]["attempts"][0]["estimated_usd"] == 0.3
    Attempt.objects.update(cost_usd=None, estimated_usd=None)
    Session.objects.update(cost_usd=None, estimated_usd=None, unpriced_attempts=0)


def test_a_denied_edit_keeps_its_diff_and_the_reason(record, viewer):
    session = record.start(approvals="ask")
    record.stream(session, call("write", path="a.txt", content="new")).end()
    lease = record.lease(session)
    edit = lifecycle.advance(lease, can_preview=True).call
    steps.ask_with_preview(lease, edit.pk, ToolResult(True, "", diff="-lost\n+new\n"))
    actions.deny(edit.pk, "ada", "Keep <that> line.")

    card = viewer.get(session).one(data_kind="tool")

    assert [line.text for line in card.one("pre", **{"class": "diff"}).all()] == ["-lost", "+new"]
    assert "Denied by ada: Keep <that> line." in card.text
    [part] = in_the_api(viewer, session)["turns"][0]["attempts"][0]["parts"]
    assert (part["diff"], part["denial_reason"]) == ("-lost\n+new\n", "Keep <that> line.")


def test_the_middle_of_a_long_output_is_on_the_page_and_in_the_api(record, viewer):
    session = record.start()
    record.reply(session, call("shell", command="make"))
    [running] = record.calls(session)
    printed = "".join(f"<line {n}> of a long and noisy build\n" for n in range(1500))
    output = Output(str, partial(steps.keep_output, record.lease(session), running.pk))
    output.add(printed.encode())
    output.flush()
    record.run_tool(session, output.text())

    fold = viewer.get(session).one(data_kind="tool").one("details")

    assert fold.one("summary").text == "Show all 1,500 lines"
    assert opened(viewer, fold).text.split() == printed.split()
    answer = viewer.client.get(f"/api/v1/tool-calls/{running.pk}/output")
    assert (answer.text, answer["Content-Type"]) == (printed, "text/plain; charset=utf-8")
    assert viewer.client.get(f"/api/v1/tool-calls/{session.pk}/output").status_code == 404
    [part] = in_the_api(viewer, session)["turns"][0]["attempts"][0]["parts"]
    assert (part["output_lines"], part["output_is_whole"]) == (1500, False)


def test_a_carriage_return_overwrites_its_line(record, viewer):
    session = record.start()
    record.reply(session, call("shell", command="fetch"))
    record.run_tool(session, "10%\r50%\r\x1b[K100%\r\nsaved\n")

    assert viewer.get(session).one("pre", **{"class": "output"}).text == "100% saved"


def test_a_subagents_failed_calls_are_counted_on_its_card(record, viewer):
    parent = record.start()
    record.reply(parent, task("Survey"))
    [child] = record.children(parent)
    record.reply(child, call("shell", command="make"))
    record.run_tool(child, "No rule.", ok=False)
    assert "1 failed call" in viewer.get(parent).one(data_kind="tool").text


def test_an_approval_counts_the_lines_that_would_go(record, viewer):
    session = record.start(approvals="ask")
    record.reply(session, call("write", path="a", content="x"))
    session.parts.update(diff="--- a/a\n+++ b/a\n@@ -1,2 +1 @@\n+x\n--- a rule\n-b\n")
    assert "1 line added, 2 lines removed" in viewer.get(session).one(data_kind="tool").text
