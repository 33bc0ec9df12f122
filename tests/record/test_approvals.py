import json

import pytest

from sessions_app import grants, lifecycle, told
from sessions_app.models import Part
from sessions_app.refusals import Conflict, Invalid
from tests.support.record import call, task


def waiting(record, *calls):
    session = record.start(approvals="ask")
    record.reply(session, *calls)
    return session


def test_an_approval_holds_no_worker_and_the_calls_after_it(record):
    session = waiting(record, call("shell", command="make"), call("read", path="a"))
    turn = record.turn(session)
    assert (turn.waiting_for, turn.lease_expires_at) == ("approval", None)
    assert [c.state for c in record.calls(session)] == ["awaiting_approval", "pending"]
    assert record.fresh(session).attention == ["approval"]


def test_a_call_is_answered_once(record):
    session = waiting(record, call("shell", command="make"))
    lifecycle.approve(record.calls(session)[0].pk, "ada")
    with pytest.raises(Conflict):
        lifecycle.deny(record.calls(session)[0].pk, "bob")
    record.run_tool(session)
    assert [(c.state, c.answered_by) for c in record.calls(session)] == [("completed", "ada")]


def test_deny_leaves_that_call_and_later_ones_not_run_and_tells_the_reason(record):
    session = waiting(record, call("shell", command="rm -r ."), call("read", path="a"))
    lifecycle.deny(record.calls(session)[0].pk, "ada", "Too broad.")
    denied, later = record.calls(session)
    assert (denied.state, denied.reason, later.state) == ("not_run", "denied", "not_run")
    assert "Too broad." in told.call_result(denied)
    assert isinstance(record.advance(session), lifecycle.Ask)


def test_always_covers_the_whole_tree_including_calls_that_already_wait(record):
    root = waiting(record, task("A"), task("B"))
    first, second = record.children(root)
    record.reply(first, call("shell", command="git status"))
    record.reply(second, call("shell", command="git status -s"), call("shell", command="git push"))
    assert record.fresh(root).attention == ["approval"]
    lifecycle.approve(record.calls(first)[0].pk, "ada", always=True)
    assert record.fresh(root).attention == []
    record.run_tool(second)
    assert [c.state for c in record.calls(second)] == ["completed", "awaiting_approval"]


def test_always_is_refused_for_a_compound_command_and_approves_nothing(record):
    session = waiting(record, call("shell", command="make && make install"))
    with pytest.raises(Invalid):
        lifecycle.approve(record.calls(session)[0].pk, "ada", always=True)
    assert record.calls(session)[0].state == "awaiting_approval"


def test_switching_to_auto_releases_a_waiting_call(record):
    session = waiting(record, call("write", path="a", content=""))
    lifecycle.update_session(session.pk, "ada", approvals="auto")
    assert isinstance(record.advance(session), lifecycle.RunTool)


@pytest.mark.parametrize(
    ("command", "covered"),
    [
        ("git status", True),
        ("git  status --short 'a b'", True),
        ("git statusx", False),
        ("git", False),
        ("git status; rm a", False),
        ("git status && rm a", False),
        ("git status | sh", False),
        ("git status & rm a", False),
        ("git status\nrm a", False),
        ("git status $(rm a)", False),
        ("git status `rm a`", False),
        ("git status > a", False),
        ("git status <(rm a)", False),
        ("git status 'open", False),
        ("PAGER=sh git status", False),
    ],
)
def test_a_prefix_matches_whole_words_of_a_simple_command(command, covered):
    part = Part(name="shell", arguments=json.dumps({"command": command}))
    assert grants.covers({"kind": "command", "prefix": "git status"}, part) is covered
    assert not grants.covers({"kind": "edits", "prefix": ""}, part)


@pytest.mark.parametrize(
    ("command", "prefix"),
    [("git status -s", "git status"), ("make", "make"), ("sh -c 'echo hi'", "sh -c 'echo hi'")],
)
def test_the_suggested_prefix_never_stops_at_an_option(command, prefix):
    part = Part(name="shell", arguments=json.dumps({"command": command}))
    assert grants.suggested_prefix(part) == prefix


def test_a_very_long_command_is_approved_only_once():
    part = Part(name="shell", arguments=json.dumps({"command": "echo " + "x" * 10_000}))
    assert grants.offer(part) is None
    assert not grants.covers({"kind": "command", "prefix": "echo"}, part)


def test_a_call_of_unknown_effect_waits_and_no_other_grant_covers_it(record):
    session = waiting(record, call("edit", path="a", old="b", new="c"), call("deploy", to="live"))
    lifecycle.approve(record.calls(session)[0].pk, "ada", always=True)
    record.run_tool(session)
    assert [c.state for c in record.calls(session)] == ["completed", "awaiting_approval"]
