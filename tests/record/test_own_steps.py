"""Preparing, setup and the check, as rows. tests/stories/test_checks.py runs them for real."""

import pytest

from sessions_app import actions, lifecycle
from sessions_app.lifecycle import checking
from sessions_app.lifecycle.change import changing
from sessions_app.models import Attempt, Session
from sessions_app.refusals import Invalid
from sessions_app.timeline.insights import insights
from sessions_app.timeline.spending import spent_since
from tests.archive.trees import moved
from tests.support.record import MODEL, OTHER_MODEL, UNAUTHORIZED, call, task, text
from workers import history
from workers.providers.request import UserMessage

CHECK = "make test"


def purposes(session):
    return list(session.attempts.order_by("position").values_list("purpose", flat=True))


def standing(record, session):
    found = record.fresh(session)
    return found.state, found.check_state, found.attention


def fail(record, session, output="1 failed"):
    record.run_tool(session, output, ok=False, summary="exit 2", exit_code=2)


def user_texts(session):
    messages = history.load(session, MODEL).messages()
    return [message.text for message in messages if isinstance(message, UserMessage)]


def test_the_turn_completes_only_once_the_check_has_passed(record):
    session = record.start(check=CHECK)
    record.reply(session, text("Done."))
    [check] = record.calls(session)
    assert (check.subject, check.state) == (CHECK, "running")
    assert standing(record, session) == ("running", "", [])

    record.run_tool(session)

    assert standing(record, session) == ("completed", "passed", [])
    assert record.turn(session).answered
    assert user_texts(session) == ["Go."]


@pytest.mark.parametrize("retries", [0, 2])
def test_a_failure_goes_back_as_often_as_allowed_and_is_then_flagged(record, retries):
    session = record.start(check=CHECK, check_retries=retries)
    for number in range(retries + 1):
        assert len(user_texts(session)) == 1 + number
        record.reply(session, text("Done."))
        fail(record, session, f"failure {number}")

    assert purposes(session) == ["reply", "check"] * (retries + 1)
    assert standing(record, session) == ("completed", "failed", ["check_failed"])
    assert user_texts(session)[1].endswith(f"$ {CHECK}\nfailure 0")
    assert actions.dismiss(session.pk, "admin")
    assert standing(record, session) == ("completed", "failed", [])


def test_a_resume_has_no_fresh_retries_and_a_new_prompt_has(record):
    session = record.start(check=CHECK, check_retries=1)
    record.reply(session, text("Done."))
    fail(record, session)
    record.drop(session, text("Let me"))
    actions.resume(session.pk, "admin")
    record.reply(session, text("Done now."))
    fail(record, session)
    assert standing(record, session) == ("completed", "failed", ["check_failed"])

    actions.submit_prompt(session.pk, "Try harder.", "admin")
    record.reply(session, text("Done at last."))
    fail(record, session)
    assert standing(record, session) == ("running", "failed", [])


def test_a_check_that_was_cut_off_has_no_result_and_resume_runs_it_alone(record):
    session = record.start(check=CHECK, on_interrupt="resume")
    record.reply(session, text("Done."))
    record.lose_worker(session)
    assert standing(record, session) == ("aborted", "", ["aborted"])

    actions.resume(session.pk, "admin")
    record.advance(session)
    record.run_tool(session)

    assert purposes(session) == ["reply", "check", "check"]
    assert [each.state for each in record.calls(session)] == ["interrupted", "completed"]
    assert standing(record, session) == ("completed", "passed", [])
    assert user_texts(session) == ["Go."]


@pytest.mark.parametrize("passes", [True, False])
def test_an_earlier_result_does_not_speak_for_a_check_that_was_stopped(record, passes):
    session = record.start(check=CHECK, check_retries=0)
    record.reply(session, text("Done."))
    record.run_tool(session, ok=passes)
    actions.submit_prompt(session.pk, "More.", "admin")
    record.reply(session, text("Done."))
    record.stop(session)
    assert standing(record, session) == ("cancelled", "stale", [])


def test_resuming_a_later_prompt_asks_the_model(record):
    session = record.start(check=CHECK)
    record.reply(session, text("Done."))
    record.run_tool(session)
    actions.submit_prompt(session.pk, "More.", "admin")
    record.lose_worker(session)
    actions.resume(session.pk, "admin")
    assert isinstance(record.advance(session), lifecycle.Ask)


def test_a_note_that_came_during_the_check_is_read_and_checked_after(record):
    session = record.start(check=CHECK)
    record.reply(session, text("Done."))
    actions.add_note(session.pk, "Mind the docs.", "admin")
    record.run_tool(session)
    record.reply(session, text("They are right."))
    record.run_tool(session)
    assert (purposes(session), record.turn(session).state) == (["reply", "check"] * 2, "completed")


def test_a_change_lifts_the_flag_of_a_failure_that_may_no_longer_hold(record):
    session = record.start(check=CHECK, check_retries=0)
    record.reply(session, text("Done."))
    fail(record, session)
    with changing(session.pk) as change:
        checking.files_changed(change)
    assert standing(record, session) == ("completed", "stale", [])


def test_only_the_root_sets_up_and_is_checked(record):
    root = record.start(check=CHECK, setup="uv sync")
    record.advance(root)
    record.run_tool(root)
    record.reply(root, task("Look"))
    [child] = record.children(root)
    record.reply(child, text("Seen."))
    assert (purposes(child), record.turn(child).state) == (["reply"], "completed")


def test_the_check_waits_for_approval_and_a_denied_one_has_no_result(record):
    session = record.start(check=CHECK, approvals="ask")
    record.reply(session, text("Done."))
    assert standing(record, session) == ("waiting", "", ["approval"])
    actions.deny(record.calls(session)[0].pk, "admin")
    record.advance(session)
    assert standing(record, session) == ("completed", "", [])
    assert purposes(session) == ["reply", "check"]


def test_a_deny_rule_holds_for_the_check(record):
    session = record.start(check="make test && git push", deny=["git push"])
    record.reply(session, text("Done."))
    assert [each.state for each in record.calls(session)] == ["not_run"]
    assert standing(record, session) == ("completed", "", [])


def test_a_deny_rule_holds_for_setup_and_the_model_is_not_asked(record):
    session = record.start(setup="curl example.org", deny=["curl"])
    assert record.advance(session) is None
    assert 'setup was not run: the rule "curl" denies it' in record.turn(session).error_message


@pytest.mark.parametrize("option", ["check", "setup"])
def test_a_session_with_no_shell_gets_no_command_of_ours_either(record, option):
    with pytest.raises(Invalid, match="shell"):
        record.start(tools=["read", "edit"], **{option: "make"})


def test_nothing_runs_until_the_clone_and_setup_have_each_succeeded_once(record):
    session = record.start(setup="uv sync")
    Session.objects.filter(pk=session.pk).update(isolation="branch")
    record.advance(session)
    record.run_tool(session, "The repository was moved.", ok=False)
    turn = record.turn(session)
    assert (turn.state, turn.error_kind) == ("failed", "setup")
    assert turn.error_message == "The repository was moved. Nothing was run."

    actions.resume(session.pk, "admin")
    record.advance(session)
    record.lose_worker(session)
    actions.resume(session.pk, "admin")
    record.advance(session)
    record.run_tool(session)
    fail(record, session)
    assert record.turn(session).error_message.endswith("setup failed (exit 2): uv sync")

    actions.submit_prompt(session.pk, "Again.", "admin")
    record.advance(session)
    record.run_tool(session)
    record.reply(session, text("Done."))
    actions.submit_prompt(session.pk, "More.", "admin")
    record.reply(session, text("Done."))
    assert purposes(session) == ["prepare"] * 3 + ["setup"] * 2 + ["reply"] * 2
    assert user_texts(session) == ["Go.", "Again.", "More."]


def test_a_clone_that_keeps_killing_its_worker_is_not_resumed_for_ever(record, configure):
    configure(max_resumes=1)
    session = record.start(on_interrupt="resume")
    Session.objects.filter(pk=session.pk).update(isolation="branch")
    for _ in range(2):
        record.advance(session)
        record.lose_worker(session)
    assert (purposes(session), record.turn(session).state) == (["prepare"] * 2, "aborted")


def test_an_export_carries_own_steps_a_fallback_and_a_question(record):
    session = record.start(check=CHECK, questions=True, fallback_models=[OTHER_MODEL])
    record.drop(session)
    record.reply(session, text("Done."))
    fail(record, session)
    record.reply(session, call("ask", question="May I skip it?"))
    before = list(session.attempts.order_by("position").values())

    moved(session)

    assert list(session.attempts.order_by("position").values()) == before
    assert [each.state for each in record.calls(session)] == ["failed", "not_run"]


def test_own_steps_are_no_requests_and_cost_nothing(record, configure):
    configure(max_steps=2)
    session = record.start(check=CHECK, setup="uv sync")
    record.advance(session)
    record.run_tool(session)
    record.reply(session, call("read", path="a"))
    record.run_tool(session)
    last = record.reply(session, text("Done."))
    record.run_tool(session)

    assert (last.step, last.number, record.turn(session).state) == (2, 1, "completed")
    assert Attempt.objects.billable().count() == insights("24h").overall.requests == 2
    assert list(insights("24h").by_model) == [MODEL]
    assert record.fresh(session).unpriced_attempts == spent_since(session.created_at).unpriced == 0


def test_an_attempt_is_billable_exactly_when_the_queryset_finds_it(record):
    record.reply(checked := record.start(check=CHECK), text("Done."))
    record.run_tool(checked)
    record.drop(record.start(), text("Half"))
    record.drop(record.start(), failure=UNAUTHORIZED)

    attempts = Attempt.objects.order_by("started_at")
    assert [each.is_billable() for each in attempts] == [True, False, True, False]
    assert list(attempts.billable()) == [attempts[0], attempts[2]]
