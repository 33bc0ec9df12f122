"""Where checks, cuts and decisions meet, no page or answer says more than is known."""

from pathlib import Path

import pytest

from dashboard.access.roles import Role
from sessions_app import actions
from sessions_app.files import finishing
from sessions_app.refusals import Conflict
from sessions_app.timeline.session_end import SessionEnd
from tests.api.caller import Caller
from tests.files import conftest as files
from tests.pages import conftest as pages
from tests.review.repositories import write
from tests.support.record import call, text

operator, desk = pages.operator, files.desk


@pytest.fixture
def api(record):
    return Caller.with_role(Role.VIEWER)


@pytest.mark.parametrize(
    ("isolation", "reader"),
    [("none", "page"), pytest.param("branch", "script", marks=pytest.mark.slow)],
)
def test_whoever_opens_a_session_after_a_hand_edit_is_not_told_checked(
    record, agent, desk, source, api, operator, isolation, reader
):
    session = agent.start(source, isolation=isolation, check="true")
    record.stream(session, text("Done.")).end()
    desk.begin_pending(session).end()
    record.advance(session)

    def is_checked():
        if reader == "page":
            return "Checked" in operator.get(session).one(id="verdict").text
        return api.get(f"/sessions/{session.pk}").json()["check_state"] == "passed"

    assert is_checked()
    write(Path(session.workspace), {"a.txt": "by hand\n"})
    assert not is_checked()


def test_a_trees_totals_are_unknown_until_a_cut_call_is_looked_at(record, desk, api, operator):
    session, folder = desk.start()
    desk.begin(session, command="sed -i ...")
    write(folder, {"a": "x\n"})
    record.lose_worker(session)

    def totals():
        end = SessionEnd.of(record.fresh(session), record.turn(session))
        one, [listed] = (
            api.get(f"/sessions/{session.pk}").json(),
            api.get("/sessions").json()["items"],
        )
        return {(each["files_changed"], each["lines_added"]) for each in (vars(end), one, listed)}

    assert totals() == {(None, None)}
    assert "Changes 0" not in operator.get(session).one(id="verdict").text
    finishing.finish()
    assert "Changes 1" in operator.get(session).one(id="verdict").text
    assert totals() == {(1, 1)}


def test_resume_says_truly_what_runs_again_and_takes_a_note(record, operator):
    by_the_model, in_setup = record.start(), record.start(setup="make")
    record.stream(by_the_model, call("shell", command="make")).end()
    for session, is_repeated in ((by_the_model, False), (in_setup, True)):
        record.advance(session)
        record.lose_worker(session)
        form = operator.get(f"/sessions/resume/?session={session.pk}").one("main").one("form")
        assert ("it is not run again" not in form.text) == is_repeated
        assert ("runs again" in form.text) == is_repeated

    shown = {"session": session.pk, "turn": record.turn(session).pk}
    operator.press("/sessions/resume/", note="Mind the cache.", **shown)
    assert record.turn(session).trigger == "resume"
    assert session.notes.get().text == "Mind the cache."


@pytest.mark.slow
def test_work_that_was_merged_is_not_hidden_by_what_came_after(record, agent, source, operator):
    session = agent.start(source, isolation="branch")
    agent.change(session, {"a.txt": "one\n"})
    record.reply(session, text("Done."))
    actions.keep(session.pk, "pat", merge=True)
    assert "Earlier" not in operator.get(session).one(id="verdict").text
    actions.submit_prompt(session.pk, "More.", "pat")
    record.reply(session, text("Done."))
    assert "Earlier work was merged into main" in operator.get(session).one(id="verdict").text

    actions.discard(session.pk, "sam")

    header = operator.get(session).one(id="verdict").text
    assert "Later work discarded by sam" in header
    assert "Earlier work was merged into main" in header
    with pytest.raises(Conflict, match="discarded"):
        actions.add_note(session.pk, "Nobody would read this.", "sam")
