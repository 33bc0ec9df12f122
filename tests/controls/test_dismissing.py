"""Dismiss says what else it would do, can be undone, and acts only on what was shown."""

import pytest

from sessions_app import actions, lifecycle
from sessions_app.models import Session
from tests.api.caller import refusal
from tests.controls.props import cut_session, family, form_to, hidden_fields
from tests.support.record import UNAUTHORIZED, text

DISMISS, UNDO = "/sessions/dismiss/", "/sessions/undismiss/"


def press_dismiss(operator, session):
    return operator.press(DISMISS, **form_to(operator.get(session).one(id="verdict"), DISMISS))


def flagged():
    return set(Session.objects.exclude(own_attention=""))


def holding_a_prompt(record):
    session = record.start()
    actions.submit_prompt(session.pk, "Then deploy.", "ada")
    record.drop(session, text("Hm"))
    return session


def failed_with_a_dropped_child(record):
    root, child = family(record)
    record.drop(child, text("Half"))
    record.drop(root, failure=UNAUTHORIZED)
    return root, child


@pytest.mark.parametrize(("choice", "state"), [({}, "interrupted"), ({"run_held": "on"}, "queued")])
def test_a_held_prompt_runs_only_if_the_person_chooses_so(record, operator, choice, state):
    session = holding_a_prompt(record)

    asked = press_dismiss(operator, session)
    assert (record.fresh(session).state, flagged()) == ("interrupted", {session})
    assert "Then deploy." in asked.one("dialog").text
    answer = operator.press(DISMISS, **hidden_fields(asked), **choice)

    assert ("went on" in answer.text, "Undo" in answer.text) == (bool(choice), not choice)
    assert (record.fresh(session).state, flagged()) == (state, set())


def test_what_was_left_held_is_not_started_by_a_late_result(record):
    root, child = failed_with_a_dropped_child(record)
    actions.submit_prompt(child.pk, "Try again.", "ada")
    record.reply(child, text("Late."))
    actions.dismiss(root.pk, "ada", run_held=False)

    actions.submit_prompt(child.pk, "And again.", "ada")
    record.reply(child, text("Later."))

    assert record.fresh(root).state == "failed"
    assert actions.dismiss(root.pk, "ada", run_held=False) is False


@pytest.mark.parametrize("too", [False, True])
def test_a_dropped_child_goes_only_if_the_person_chooses_so(record, operator, too):
    root, child = failed_with_a_dropped_child(record)

    asked = press_dismiss(operator, root)
    assert flagged() == {root, child}
    assert "Child 0" in asked.one("dialog").text
    news = operator.press(DISMISS, **hidden_fields(asked), subagents="on" if too else "")

    assert flagged() == (set() if too else {child})
    assert news.text.startswith("Dismissed 2 sessions." if too else "Dismissed 1 session.")


def test_a_parent_that_would_go_on_is_named_first(record, operator):
    root, child = family(record, title="Ship it", on_subagent_drop="wait")
    record.drop(child, text("Half"))

    asked = press_dismiss(operator, child)

    assert record.turn(root).state == "waiting"
    assert "“Ship it” waits for this decision" in asked.text
    operator.press(DISMISS, **hidden_fields(asked))
    assert record.turn(root).state == "queued"


def test_a_stale_tab_does_not_dismiss_a_newer_failure(record, operator):
    session = cut_session(record)
    stale = form_to(operator.get("/"), DISMISS)
    actions.resume(session.pk, "ada")
    record.drop(session, text("Hm again"))

    assert "changed since" in operator.press(DISMISS, 409, **stale).text
    assert flagged() == {session}


def test_a_tab_that_shows_a_stall_does_not_dismiss_the_failure_that_followed(record, operator):
    session = record.start()
    lifecycle.flag_stall(record.lease(session).turn_id, session.pk, True)
    stale = form_to(operator.get("/"), DISMISS)
    record.lose_worker(session)

    operator.press(DISMISS, 409, **stale)
    assert flagged() == {session}


def test_a_prompt_held_after_the_preview_is_not_started_unseen(record, operator):
    root, child = failed_with_a_dropped_child(record)
    asked = hidden_fields(press_dismiss(operator, root))
    actions.resume(child.pk, "ada")
    record.reply(child, text("Late."))

    again = operator.press(DISMISS, **asked, run_held="on")

    assert (record.fresh(root).state, flagged()) == ("failed", {root})
    assert "changed since" in again.one("dialog").text


def test_undo_brings_back_what_that_dismissal_took_and_no_more(record, operator):
    root, earlier, later = family(record, 2)
    for child in (earlier, later):
        record.drop(child, text("Half"))
    record.drop(root, failure=UNAUTHORIZED)
    actions.dismiss(earlier.pk, "ada")
    news = operator.press(DISMISS, **hidden_fields(press_dismiss(operator, root)), subagents="on")

    operator.press(UNDO, **form_to(news, UNDO))
    again = operator.press(UNDO, 409, **form_to(news, UNDO))

    assert flagged() == {root, later}
    assert "no dismissal to undo" in again.text


def test_a_dismissed_stall_can_be_brought_back(record, api):
    session = record.start()
    lifecycle.flag_stall(record.lease(session).turn_id, session.pk, True)
    assert api.post(f"/sessions/{session.pk}/dismiss").json()["attention"] == []
    assert api.post(f"/sessions/{session.pk}/undismiss").json()["attention"] == ["stalled"]


def test_the_api_previews_a_dismissal_and_keeps_to_it(record, api):
    session = holding_a_prompt(record)
    path = f"/sessions/{session.pk}/dismiss"
    preview = api.get(path).json()
    assert [held["prompt"] for held in preview["held"]] == ["Then deploy."]
    assert refusal(api.post(path, {"shown": "something else"}))[0] == 409

    kept = api.post(path, {"shown": preview["shown"], "run_held": False}).json()
    assert (kept["status"], kept["attention"]) == ("interrupted", [])
    assert api.post(f"/sessions/{session.pk}/undismiss").json()["attention"] == ["interrupted"]

    assert api.post(path).json()["status"] == "queued", "by default it releases what is held"
    assert refusal(api.post(f"/sessions/{session.pk}/undismiss"))[0] == 409


def test_the_api_dismisses_a_parent_with_its_child_and_undoes_it(record, api):
    root, child = failed_with_a_dropped_child(record)
    body = {"sessions": [{"id": str(root.pk)}, {"id": str(child.pk)}]}

    for verb, left in (("dismiss", set()), ("undismiss", {root, child})):
        results = api.post(f"/sessions/{verb}", body).json()["results"]
        assert ([result["done"] for result in results], flagged()) == ([True, True], left)
