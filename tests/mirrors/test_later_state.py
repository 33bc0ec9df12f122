"""Whatever route the later state came by, an earlier file does not replace it."""

import json

import pytest

from sessions_app import actions, archive
from sessions_app.archive.batches import erase
from sessions_app.models import Original, Session
from tests.archive.trees import exported
from tests.mirrors.made import V1, V2, export, import_bytes, load, now, outline, shown

pytestmark = pytest.mark.usefixtures("audited")

TWO_TURNS = "completed: completed; completed: completed"


def two_turns(v):
    return [v.user("One."), v.reply(v.text("1")), v.user("Two."), v.reply(v.text("2"))]


def remark_on(document):
    [imported] = import_bytes(json.dumps(document).encode())
    return imported.remark


@pytest.mark.parametrize("with_original", [True, False], ids=["today's export", "a first one"])
def test_after_our_export_of_a_mirror(with_original):
    messages = two_turns(V1)
    session = load(export(*messages, title="Later"))
    actions.update_session(session.pk, "ann", title="Mine")
    document = exported(session)
    if not with_original:
        document["sessions"][0].pop("original", None)
    erase([session.pk])
    archive.restore(document, "importer")

    assert "a later state" in remark_on(export(*messages[:2], title="Earlier"))
    assert (outline(session), Session.objects.get().title) == (TWO_TURNS, "Mine")

    newer = load(export(*messages, V1.user("Three."), V1.reply(V1.text("3")), title="Newest"))
    assert (outline(newer), newer.title) == (f"{TWO_TURNS}; completed: completed", "Mine")


def test_the_last_page_of_a_list_does_not_delete_the_pages_before_it():
    messages = two_turns(V1)
    session = load(export(*messages))
    assert "only a part" in remark_on(messages[2:])
    assert outline(session) == TWO_TURNS


def test_an_export_that_leaves_out_an_unfinished_reply_does_not_delete_what_it_ran():
    prompt, reply = V2.user(), V2.open_reply(V2.tool("running"))
    session = load([prompt, reply])
    without = export(prompt)
    without["info"]["time"]["updated"] = now()
    assert "a later state" in remark_on(without)
    assert outline(session) == "aborted: aborted[interrupted]"


def test_a_list_does_not_make_an_earlier_export_look_new():
    messages = two_turns(V1)
    earlier, later = export(*messages, title="Earlier"), export(*messages, title="Later")
    earlier["info"]["time"]["updated"], later["info"]["time"]["updated"] = now(), now()
    for document in (later, messages, earlier):
        session = load(document)
    assert session.title == "Later"


def test_turns_that_were_undone_at_the_source_do_go():
    messages = two_turns(V1)
    load(export(*messages))
    undone = export(*messages[:2])
    undone["info"]["time"]["updated"] = now()
    assert outline(load(undone)) == "completed: completed"


def test_a_file_of_the_same_moment_does_not_erase_what_a_watcher_saw():
    document = export(V1.user(), V1.open_reply(V1.tool("running")))
    load(document)
    Original.objects.update(witnessed={"unapproved": ["msg/call_1"]})
    assert "a later state" in remark_on(document)


@pytest.mark.parametrize("server", [V2], indirect=True)
def test_a_session_deleted_during_a_gap_keeps_its_last_steps(server, start_watcher):
    server.set("ses_1", V2.user(), busy=True)
    stop = start_watcher()
    shown("ses_1", "running:")
    step = V2.reply(V2.ran(), finish="tool-calls")
    server.append("ses_1", step, busy=True)
    shown("ses_1", "running: completed[completed]")
    step["content"].append(V2.tool("running") | {"id": "call_2"})
    step["finish"] = None
    del step["time"]["completed"]
    server.append("ses_1", busy=True)
    shown("ses_1", "running: streaming[completed running]")
    stop()
    del server.sessions["ses_1"]
    start_watcher()
    assert shown("ses_1", "aborted: aborted[completed interrupted]").watch == ""
