"""A call's files, the Changes tab, and the previews of Keep, Discard, Revert and Fork."""

import json
from pathlib import Path

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from dashboard.access.roles import Role
from dashboard.live.session_room import SessionRoom
from sessions_app import actions
from sessions_app.models import Session
from tests.pages import conftest as pages
from tests.pages.visitor import parse
from tests.review.repositories import git, write
from tests.support.record import call, task, text

MARKUP = "<img src=x onerror=alert(1)>"

operator, viewer = pages.operator, pages.viewer


@pytest.fixture
def finish(record, agent, source):
    """A completed session on a branch, with one step for each set of files."""

    def make(*steps, **options):
        session = agent.start(source, isolation="branch", **options)
        for files in steps:
            agent.change(session, files)
        record.reply(session, text("**Done**, and tested.\nMore."))
        return record.fresh(session)

    return make


def changes(session):
    return f"/sessions/{session.pk}/changes/"


def opened(visitor, scope, name):
    [control] = (each for each in scope.all() if each.text == name and "hx-get" in each.attributes)
    return visitor.get(control.attributes["hx-get"]).one("main").one("form")


def confirm(visitor, form, status=200, **more):
    hidden = {i.attributes["name"]: i.attributes["value"] for i in form.all("input", type="hidden")}
    return visitor.press(form.attributes["action"], status, **hidden, **more)


def test_a_card_names_its_files_and_loads_each_diff_on_request(finish, viewer):
    session = finish({"a.txt": "new\n", f"{MARKUP}.bin": b"\0"}, {})

    _, first, second = viewer.get(session).all(data_kind="tool")

    assert "changed 2 files" in first.text
    assert "changed no files" in second.text
    assert first.buttons == first.all("img") == []
    listed = viewer.get(first.one("details").attributes["data-loads"])
    assert "Ignored files are not followed." in listed.text
    binary, plain = (viewer.get(fold.attributes["data-diff"]) for fold in listed.all("details"))
    assert binary.text == "It is a binary file."
    assert [code.text for code in plain.all("code")] == ["a", "new"]


def test_what_was_never_recorded_is_said_to_be_unknown(record, operator):
    session = record.start()
    record.reply(session, call("shell", command="make"))
    record.run_tool(session)

    card = operator.get(session).one(data_kind="tool")
    tab = operator.get(changes(session)).one(id="changes-head")

    assert "changes unknown" in card.text
    assert card.buttons == []
    assert tab.text == "Changes unknown. No snapshots were taken when it ran."


def test_a_changed_file_links_to_the_calls_that_changed_it(finish, record, viewer):
    session = finish({"a.txt": "one\n"}, {"b.txt": None}, {"a.txt": "two\n"})

    page = viewer.get(changes(session))

    assert "Changes 2" in page.one(id="verdict").text
    assert page.all(id="comments") == []
    diff = viewer.get(page.one("details", data_path="a.txt").attributes["data-diff"])
    assert diff.all("button") == []
    cards = [viewer.client.get(a.attributes["href"]).url.partition("#")[2] for a in diff.all("a")]
    assert cards == [f"part-{each.pk}" for each in record.calls(session)[1::2]]
    viewer.get(f"{changes(session)}diff/", 404, path="../../etc/passwd")

    button = page.one(id="changes-head").one("a")
    assert (button.text, "download" in button.attributes) == ("Patch", True)
    patch = viewer.client.get(button.attributes["href"]).getvalue().decode()
    assert {"+two", "-b"} <= set(patch.splitlines())


def test_comments_go_to_the_agent_once_with_their_files_and_lines(finish, operator, viewer):
    session = finish({"a.txt": "new\n"})
    place = {"path": "a.txt", "line": 1}
    written = [
        {**place, "side": "new", "quote": "new", "text": "Why?"},
        {**place, "side": "old", "quote": "a", "text": "Keep this."},
    ]
    address = f"/sessions/{session.pk}/comments/"

    viewer.press(address, 403, comments=json.dumps(written))
    assert "could not be read" in operator.press(address, 422, comments='[{"line": 0}]').text
    assert "Write a comment" in operator.press(address, 422, comments="[]", prompt=" ").text
    for _ in range(2):
        sent = operator.press(address, comments=json.dumps(written), prompt="Close.", once="k")

    assert sent.text == "Sent 2 comments to the agent."
    _, follow_up = session.turns.order_by("created_at")
    assert follow_up.prompt == (
        "Close.\n\nMy comments on your changes:\n\na.txt, line 1:\n> new\nWhy?\n\n"
        "a.txt, line 1 of the original, which you removed:\n> a\nKeep this."
    )


def test_keep_does_only_what_its_preview_showed_and_names_what_is_in_the_way(
    finish,
    source,
    operator,
    viewer,
):
    session = finish({"a.txt": "new\n"})
    write(source, {"a.txt": "mine\n"})
    assert viewer.get(session).one(id="verdict").buttons == []

    stale = opened(operator, operator.get(session), "Keep")
    assert stale.buttons == ["Keep"]
    assert "in the way of the merge: a.txt" in stale.text
    confirm(viewer, stale, 403)
    write(Path(session.workspace), {"unseen.txt": "x\n"})
    again = confirm(operator, stale, 409)
    assert "has changed since you looked" in again.text
    assert "unseen.txt" in again.text
    assert git(source, "branch", "--list", "turnwatch/*") == ""

    form = opened(operator, operator.get(session), "Keep")
    first, second = confirm(operator, form), confirm(operator, form)
    branch = git(source, "branch", "--list", "turnwatch/*")
    assert first.text == second.text == f"Kept “{session}” as {branch}."
    assert branch in form.text

    git(source, "checkout", "a.txt")
    confirm(operator, opened(operator, operator.get(session), "Merge"), merge="on")
    assert (source / "a.txt").read_text() == "new\n"
    header = operator.get(session).one(id="verdict")
    assert "Kept and merged into main by operator." in header.text
    assert header.buttons == []


def test_markup_in_a_branchs_name_stays_text(finish, source, operator):
    name = MARKUP.replace(" ", "/")
    git(source, "switch", "--quiet", "--create", name)
    session = finish({"a.txt": "new\n"})

    form = opened(operator, operator.get(session), "Keep")
    toast = confirm(operator, form, merge="on")
    page = operator.get(session)

    for scope, words in (
        (form, f"Also merges it into {name},"),
        (toast, f"and merged into {name}."),
        (page.all(data_kind="tool")[0], f"({name})"),
        (page.one(id="verdict"), f"Kept and merged into {name}"),
        (operator.get("/insights/", work="kept").one(id="work"), f"Kept and merged into {name}"),
        (operator.get(f"/sessions/{session.pk}/keep/", 409).one("main"), f"merged into {name}."),
    ):
        assert (words in scope.text, scope.all("img")) == (True, []), scope.text


def test_discarded_work_can_still_be_read_and_forked_once(finish, operator):
    session = finish({"a.txt": "new\n"})

    confirm(operator, opened(operator, operator.get(session), "Discard"))

    page = operator.get(changes(session))
    assert "Discarded by operator." in page.one(id="verdict").text
    assert page.one("details", data_path="a.txt")
    assert page.all(id="comments") == []
    form = opened(operator, operator.get(session).all(data_kind="attempt")[-1], "Fork here")
    assert "The 1 step before this one" in form.text
    links = {confirm(operator, form, prompt="Again.").one("a").attributes["href"] for _ in range(2)}
    assert links == {Session.objects.get(forked_from=session).get_absolute_url()}
    assert "Forked here" in operator.get(links.pop()).text


def test_revert_names_a_file_that_changed_since_and_reaches_an_old_card_live(finish, operator):
    session = finish({"a.txt": "one\n"}, {"a.txt": "two\n", "new.txt": "x\n"})
    room = SessionRoom(session.pk, session.pk, Role.OPERATOR)
    room._since = room._render({0}).settled_before
    _, first, second = operator.get(session).all(data_kind="tool")

    refused = opened(operator, first, "Revert")
    assert "a.txt has changed since" in refused.text
    assert refused.buttons == []
    form = opened(operator, second, "Revert")
    assert [item.text for item in form.all("li")] == ["a.txt is put back", "new.txt is deleted"]
    assert confirm(operator, form).text == "Reverted 2 files."

    for cursors in (set(), {room._since}):
        sent = {fragment.id: fragment.html for fragment in room._render(cursors).fragments}
        card = parse(sent[second.attributes["id"]])
        assert "Reverted by operator" in card.text
        assert card.text == operator.get(session).one(id=second.attributes["id"]).text


def test_a_subagents_card_gives_its_answers_first_lines_and_its_files(
    record,
    agent,
    source,
    viewer,
):
    session = agent.start(source)
    record.reply(session, task("Tidy"))
    [child] = record.children(session)
    agent.change(child, {"b.txt": "tidy\n"})
    record.reply(child, text("## Tidied\n\nTwo\nThree\nFour"))

    card = viewer.get(session).one(data_kind="tool")

    assert "Tidied Two Three Changed 1 file: b.txt" in card.text


def test_ready_for_review_answers_without_being_opened_in_a_fixed_number_of_queries(finish, viewer):
    def load():
        with CaptureQueriesContext(connection) as queries:
            return viewer.get("/").one(id="ready").all("li"), len(queries)

    finish({"a.txt": "one\n"}, title="First")
    finish({"b.txt": "two\n"})
    actions.discard(finish({"a.txt": "four\n"}).pk, "admin")
    _, before = load()
    finish({"a.txt": "three\n"}, title="Third")
    (first, second, _), after = load()

    assert after == before
    assert first.text.startswith("Not checked First app · admin 1 file +1 \N{MINUS SIGN}1 $0.01")
    assert "Done, and tested. Conflicts with “Third”" in first.text
    assert "Conflict" not in second.text
