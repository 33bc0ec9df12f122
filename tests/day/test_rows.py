"""What a row says without being opened, and that it stays true."""

from pathlib import Path

import pytest

from sessions_app import actions, lifecycle
from sessions_app.files import finishing, measuring, surveying
from sessions_app.models import Session
from sessions_app.timeline import triage
from sessions_app.timeline.wording import gist
from tests.review.repositories import write
from tests.support.record import call, task, text


def ready_rows(visitor):
    return [row.text for row in visitor.get("/").one(id="ready").all("li")]


def begin_command(record, session):
    reply = record.stream(session, call("shell", command="make"))
    reply.end()
    before = measuring.before(surveying.known_of(session.root_id), reply.drafts[0][0], None, None)
    lifecycle.advance(reply.lease, follows_files=True, before=before)


@pytest.mark.parametrize(
    ("answer", "said"),
    [
        ("Expired tokens are rejected.\n\nMore.", "Expired tokens are rejected."),
        (
            "## Summary of the changes\n\nAdded `key_index`.",
            "Summary of the changes: Added key_index.",
        ),
        ("**Summary**\n- Added an index\n- More", "Summary: Added an index"),
        ("Done.\n\nTokens now expire.\nMore.", "Done. Tokens now expire."),
        ("Here is what I changed:\n\n- the parser", "Here is what I changed: the parser"),
        ("", ""),
    ],
)
def test_an_answers_gist_goes_past_a_heading(answer, said):
    assert gist(answer) == said


def test_a_need_and_a_listed_row_name_their_trees_project_and_person(agent, source, record, viewer):
    root = agent.start(source, approvals="ask")
    record.reply(root, task("Clean up"))
    record.reply(record.children(root)[0], call("shell", command="rm -r build"))

    assert "app · admin" in viewer.get("/").one(id="needs").one("li").text
    assert "app · admin" in viewer.get("/sessions/").one(id="results").one("li").text


def test_work_to_review_crowds_nothing_out_of_completed(finish, record, viewer, monkeypatch):
    monkeypatch.setattr(triage, "RECENT_ROWS", 1)
    record.reply(record.start("Explain it"), text("So."))
    finish({"a.txt": "one\n"})
    assert "Explain it" in viewer.get("/").one(id="recent").text


def test_a_conflict_is_still_named_after_the_other_is_kept(finish, viewer):
    first = finish({"a.txt": "one\n"}, title="First")
    second = finish({"a.txt": "two\n"})
    actions.keep(first.pk, "admin")

    [row] = ready_rows(viewer)
    in_the_round = viewer.get(f"/sessions/{second.pk}/changes/", round=1).one("main").text

    warning = "Done, and tested. Conflicts with “First” (kept)"
    assert warning in row
    assert f"app · admin {warning}" in in_the_round


def test_a_follower_says_whose_work_it_includes(finish, viewer):
    first = finish({"a.txt": "one\n"}, title="First")
    finish({"b.txt": "two\n"}, after=str(first.pk))
    assert "2 files" in (row := ready_rows(viewer)[1])
    assert "Includes the work of “First”" in row

    actions.discard(first.pk, "admin")
    finish({"b.txt": "three\n"}, after=str(first.pk))
    finish({"c.txt": "four\n"}, after=str(finish(title="Changed nothing").pk))
    assert ["Includes" in row for row in ready_rows(viewer)] == [True, False, False]


def test_a_hand_edit_takes_checked_off_the_row_without_its_being_opened(finish, record, viewer):
    session = finish({"a.txt": "one\n"}, check="true")
    record.run_tool(session)
    address = viewer.get("/").one(id="ready").attributes["data-looks"]
    viewer.get(address, 204)
    assert ready_rows(viewer)[0].startswith("Checked")

    write(Path(session.workspace), {"b.txt": "by hand\n"})
    viewer.get(address, 204)

    [row] = ready_rows(viewer)
    assert row.startswith("Check is stale Fix it app · admin 2 files")


def test_a_failed_checks_row_says_why_and_offers_discard(finish, record, operator):
    session = finish({"a.txt": "one\n"}, check="false", check_retries=0)
    record.run_tool(session, "1\n2\n\x1b[31m<b>3</b>\n\x1b[0m\n4\n---\n1%\r9%\r5\n", ok=False)
    needs = operator.get("/").one(id="needs")
    assert needs.buttons == ["Discard", "Dismiss"]
    assert needs.one("samp").text == "2 <b>3</b> 4 5"


@pytest.mark.parametrize("decide", [actions.keep, actions.discard])
def test_a_decision_on_a_failed_check_is_no_dismissal_to_undo(finish, record, operator, decide):
    session = finish({"a.txt": "one\n"}, check="false", check_retries=0)
    record.run_tool(session, ok=False)

    decide(session.pk, "admin")

    assert "Undo dismissal" not in operator.get(session).one(id="verdict").buttons
    labels = {label.text for label in operator.get("/sessions/").one("main").all("span")}
    assert record.fresh(session).review.capitalize() in labels
    actions.undismiss_all({session.pk: None}, "admin")
    assert not record.fresh(session).needs_person


def test_no_row_counts_files_while_a_cut_command_awaits_its_snapshot(agent, source, record, viewer):
    empty, begun = (agent.start(source, isolation="branch") for _ in range(2))
    agent.change(begun, {"a.txt": "one\n"})
    for session in (empty, begun):
        begin_command(record, session)
        write(Path(session.workspace), {"b.txt": "cut\n"})
        record.stop(session)

    assert "Changed no files" not in viewer.get("/sessions/").text
    assert "changes unknown" in ready_rows(viewer)[0]
    finishing.finish()
    assert ["1 file" in (rows := ready_rows(viewer))[0], "2 files" in rows[1]] == [True, True]


def test_a_completed_root_counts_no_files_while_its_cut_subagent_awaits_one(
    agent, source, record, viewer
):
    root = agent.start(source, isolation="branch")
    agent.change(root, {"a.txt": "one\n"})
    record.reply(root, task("Build"))
    begin_command(record, child := record.children(root)[0])
    write(Path(root.workspace), {"b.txt": "cut\n"})
    record.stop(child)
    record.reply(root, text("Done without it."))

    assert "1 file" not in viewer.get(root).one(id="verdict").text
    finishing.finish()
    assert "2 files" in viewer.get(root).one(id="verdict").text


def test_insights_tells_two_projects_of_one_name_apart(record, viewer):
    for folder in ("/srv/app", "/home/ann/app", "/srv/site"):
        record.reply(session := record.start(), text("Done."))
        Session.objects.filter(pk=session.pk).update(repository=folder)
    names = viewer.get("/insights/").one(id="by-project").all("th", scope="row")
    assert {cell.text for cell in names} == {"srv/app", "ann/app", "site"}
