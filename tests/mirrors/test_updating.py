"""Importing again, families, and imports that fail part of the way."""

import json

import pytest
from django.db import OperationalError

from sessions_app import actions, search
from sessions_app.mirrors import contents, difference
from sessions_app.models import Attempt, Event, Part, Session
from sessions_app.refusals import Conflict
from tests.mirrors.made import V1, V2, export, import_bytes, load, outline, parts_of, turns_of

pytestmark = pytest.mark.usefixtures("audited")


def test_the_same_file_again_changes_nothing():
    document = export(V1.user(), V1.reply(V1.text("Hi.")))
    first, events = load(document), Event.objects.count()
    again = load(document)
    assert (again.pk, again.revision, Event.objects.count()) == (first.pk, first.revision, events)


def test_a_later_export_updates_in_place_and_an_earlier_one_is_not_taken():
    prompt, reply = V2.user(), V2.open_reply(V2.tool("running"))
    early = export(prompt, reply)
    [call] = parts_of(load(early), "tool")
    reply = reply | {"content": [V2.ran()], "finish": "tool-calls"}
    session = load(export(prompt, reply, V2.reply(V2.text("Marmalade.")), title="Renamed there"))
    assert outline(session) == "completed: completed[completed] completed"
    assert (parts_of(session, "tool")[0].id, session.title) == (call.id, "Renamed there")
    assert (session.attention, session.cost_usd) == ([], 0.5)
    assert list(search.matching(Session.objects.all(), "marmalade make")) == [session]

    [imported] = import_bytes(json.dumps(early).encode())
    assert "a later state" in imported.remark
    assert outline(session) == "completed: completed[completed] completed"


def test_what_the_source_took_back_goes_and_the_rest_closes_up():
    messages = [V1.user("One."), V1.reply(V1.text("1")), V1.user("Two."), V1.reply(V1.text("2"))]
    load(export(*messages))
    session = load(export(*messages[2:]))
    assert [(turn.prompt, turn.position) for turn in turns_of(session)] == [("Two.", 1)]
    assert (Attempt.objects.count(), session.cost_usd) == (1, 0.5)


def test_a_title_and_a_dismissal_stay_local_and_survive():
    messages = [V1.user(), V1.reply()]
    session = load(export(*messages))
    actions.update_session(session.pk, "ann", title="Mine")
    actions.dismiss(session.pk, "ann")
    messages[0]["parts"][0]["text"] = "Edited."
    session = load(export(*messages, title="Theirs"))
    assert (session.title, session.state, session.attention) == ("Mine", "failed", [])


def test_an_imported_session_is_read_only():
    session = load(export(V1.user(), V1.open_reply(V1.tool("running"))))
    call = Part.objects.get(type="tool")
    for act in (
        lambda: actions.stop(session.pk, "ann"),
        lambda: actions.resume(session.pk, "ann"),
        lambda: actions.submit_prompt(session.pk, "More.", "ann"),
        lambda: actions.add_note(session.pk, "More.", "ann"),
        lambda: actions.approve(call.pk, "ann"),
        lambda: actions.deny(call.pk, "ann"),
    ):
        with pytest.raises(Conflict, match="mirror"):
            act()


def delegating(id, parent, child):
    task = V1.tool("error", "task", error="Subagent failed", metadata={"sessionId": child})
    messages = [V1.user(), V1.reply(task, finish="tool-calls"), V1.reply(V1.text("Done."))]
    return export(*messages, id=id, parent=parent)


@pytest.mark.parametrize("order", ["abc", "acb", "bac", "bca", "cab", "cba"])
def test_three_generations_join_in_any_order(order):
    documents = {
        "a": delegating("a", None, "b"),
        "b": delegating("b", "a", "c"),
        "c": export(V1.user(), V1.reply(), id="c", parent="b"),
    }
    for name in order:
        load(documents[name])
    a, b, c = Session.objects.order_by("external_id")
    assert [(s.parent, s.root, s.depth) for s in (a, b, c)] == [(None, a, 0), (a, a, 1), (b, a, 2)]
    assert [parts_of(s, "tool")[0].child_id for s in (a, b)] == [b.pk, c.pk]
    assert [s.cost_usd for s in (a, b, c)] == [2.5, 1.5, 0.5]
    assert a.attention == ["dropped_subagent"]


def test_sessions_that_name_each_other_as_parent_form_no_ring():
    for id, parent in ("ab", "ba", "cc"):
        load(export(V1.user(), id=id, parent=parent))
    assert sorted(Session.objects.values_list("depth", flat=True)) == [0, 0, 1]


def long_session(turns):
    """Large enough to be stored in several transactions."""
    return [m for _ in range(turns) for m in (V2.user(), V2.reply(V2.text("word " * 10_000)))]


@pytest.fixture
def fail_at_slice(monkeypatch):
    monkeypatch.setattr(difference, "ROWS_PER_SLICE", 20)
    write = contents.SliceWriter.write

    def arm(number):
        failures = iter([False] * (number - 1) + [True])

        def write_or_fail(*arguments):
            if next(failures, False):
                raise OperationalError("database or disk is full")
            write(*arguments)

        monkeypatch.setattr(contents.SliceWriter, "write", write_or_fail)

    return arm


def test_a_large_import_that_fails_leaves_nothing(fail_at_slice):
    document = export(*long_session(8))
    fail_at_slice(3)
    with pytest.raises(Conflict, match="disk is full"):
        load(document)
    assert (Session.objects.count(), Part.objects.count()) == (0, 0)
    assert len(turns_of(load(document))) == 8


def test_a_large_update_that_fails_leaves_what_was_there(fail_at_slice):
    messages = long_session(10)
    session = load(export(*messages[:4]))
    before = turns_of(session)
    fail_at_slice(3)
    with pytest.raises(Conflict):
        load(export(*messages))
    assert turns_of(session) == before


def test_a_failed_file_of_several_sessions_gives_up_the_children_that_it_adopted(fail_at_slice):
    child = load(export(V1.user(), V1.reply(), id="b", parent="a"))
    both = [delegating("a", None, "b"), export(*long_session(8), id="z")]
    fail_at_slice(3)
    with pytest.raises(Conflict):
        import_bytes(json.dumps(both).encode())
    left = Session.objects.get()
    assert (left.pk, left.parent, left.root, left.depth) == (child.pk, None, child, 0)
    assert left.attention == ["failed"]
