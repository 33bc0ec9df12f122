"""A tree of subagents, and the operator who looks after it."""

import pytest
from playwright.sync_api import expect

from tests.stories.props import (
    LONG_COMMAND,
    MARK,
    card,
    long_command_child,
    marks,
    path_of,
    press_resume,
    spinners,
    unique,
    watch,
)
from tests.support.client import parts, text_of
from tests.support.processes import is_gone
from tests.support.waiting import wait_until
from workers.lab import call, reply, reset, stall


def task(prompt):
    return call("task", description=prompt.split()[0], prompt=prompt)


def echo_results(seen):
    return reply("I heard: " + " / ".join(r.text.splitlines()[-1] for r in seen.results))


def children(stack, session):
    return [part["child_id"] for part in parts(stack.api.session(session), "tool")]


@pytest.mark.database
def test_an_operator_restarts_the_subagent_that_dropped(stack, tabs):
    parent, first, second, survey = (
        unique(name) for name in ("Migrate", "Write", "Check", "Survey")
    )
    stack.lab.script(first, reply("Written."))
    stack.lab.script(second, reply("Checked."))
    dropped = reply("I found two of the tables", fault=reset("in_text"))
    surveying = stack.lab.steps(survey, reply(MARK), [dropped, reply("There are 42 tables.")])
    directing = stack.lab.steps(
        parent,
        reply(task(first), task(second), task(survey)),
        reply("Finished without the survey."),
        lambda seen: reply(f"Final answer. {seen.user_texts[-1].splitlines()[-1]}"),
    )
    session = stack.api.start(parent)
    page = watch(tabs, stack, path_of(session), role="operator")

    expect(card(page, "turn", "completed")).to_contain_text("Finished without the survey.")
    expect(card(page, "tool", "dropped")).to_contain_text("connection to the provider dropped")
    expect(page.locator("main")).to_contain_text("1 subagent dropped")
    child_id = children(stack, session)[2]
    assert stack.api.session(session)["attention"] == ["dropped_subagent"]
    assert child_id in directing.requests[1].results[2].text

    assert "1 tool call that ran will not be repeated" in press_resume(page, "Restart")
    expect(page.locator("main")).to_contain_text("Final answer. There are 42 tables.")
    expect(spinners(page)).to_have_count(0)
    final = stack.api.wait_for(session, "completed")
    assert ([turn["trigger"] for turn in final["turns"]], final["attention"]) == (
        ["prompt", "subagent_result"],
        [],
    )
    assert (marks(session), len(surveying.requests), len(directing.requests)) == (1, 3, 3)
    assert stack.api.session(child_id)["turns"][1]["created_by"] == "operator"


@pytest.mark.slow
def test_a_grandchilds_approval_is_answered_from_the_roots_page(stack, tabs):
    root, child, grandchild = (unique(name) for name in ("Root", "Child", "Grandchild"))
    stack.lab.steps(root, reply(task(child)), echo_results)
    stack.lab.steps(child, reply(task(grandchild)), echo_results)
    stack.lab.steps(grandchild, reply(MARK), reply("Marked."))
    session = stack.api.start(root, approvals="ask")
    page = watch(tabs, stack, path_of(session))
    page.get_by_role("button", name="Approve", exact=True).first.click()
    expect(card(page, "turn", "completed")).to_contain_text("I heard: I heard: Marked.")
    assert marks(session) == 1


def test_stop_on_the_root_ends_its_descendants_requests_and_processes(stack):
    root, middle, talker, worker = (unique(name) for name in ("Root", "Middle", "Talker", "Worker"))
    stack.lab.script(root, reply(task(middle), task(talker)))
    stack.lab.script(middle, reply(task(worker)))
    talking = stack.lab.script(talker, reply("And so on", stall()))
    working = stack.lab.script(worker, reply(LONG_COMMAND))
    session = stack.api.start(root)
    process = long_command_child(session)
    talking.wait_for(1)

    stack.api.act(session, "cancel")
    states = stack.query(
        "Session.objects.filter(root=root).values_list('state', flat=True)", root=session["id"]
    )
    assert states == ["cancelled"] * 4
    assert talking.wait_for_end(1).hung_up
    wait_until(lambda: is_gone(process), "the grandchild's command to end")
    assert (len(talking.requests), len(working.requests)) == (1, 1)


@pytest.mark.slow
def test_a_tree_three_deep_finishes_on_one_slot(new_stack):
    stack = new_stack(runner={"lease_seconds": 60}).start(concurrency=1)
    stack.lab.steps("Level 0", reply(task("Level 1"), task("Level 1")), echo_results)
    stack.lab.steps("Level 1", reply(task("Level 2")), echo_results)
    stack.lab.steps("Level 2", reply(task("Level 3")), echo_results)
    stack.lab.steps("Level 3", reply(MARK), reply("Bottom."))
    session = stack.api.run("Level 0")
    assert (text_of(session).count("Bottom."), marks(session)) == (2, 2)
    spent = stack.query("Attempt.objects.values_list('usage__output', flat=True)")
    assert session["usage"]["output"] == sum(spent)
