import pytest
from playwright.sync_api import expect

from tests.stories.props import call_states, card, path_of, press_resume, watch
from tests.support.client import attempts, parts, text_of
from tests.support.demo import changed_files, demo_session
from workers.demo import fleet


@pytest.mark.slow
def test_the_demo_plays_every_story_and_its_restart_works_after_a_restart(new_stack, tabs):
    stack = new_stack(runner={"lease_seconds": 60})
    stack.configure(providers={})
    stack.up("--demo")

    def reaches(story, status):
        return stack.api.wait_for(demo_session(stack, story), status)

    fixed, broken = (reaches(story, "completed") for story in (fleet.CLEAN_RUN, fleet.FAILED_CHECK))
    assert call_states(fixed) == ["completed", "failed"] + ["completed"] * 5
    assert (fixed["check_state"], fixed["review"]) == ("passed", "open")
    assert (broken["check_state"], broken["review"]) == ("failed", "open")
    assert "check_failed" in broken["attention"]
    assert attempts(reaches(fleet.RATE_LIMITED, "completed"))[1]["error"]["kind"] == "rate_limit"
    assert call_states(reaches(fleet.NOT_RUN, "interrupted")) == ["not_run"]
    assert reaches(fleet.APPROVAL, "waiting")["attention"] == ["approval"]
    assert text_of(reaches(fleet.ABORTED, "aborted")).startswith("Here is a plan")
    parent = reaches(fleet.DROPPED_SUBAGENT, "completed")
    assert parent["attention"] == ["dropped_subagent"]

    killed = reaches(fleet.KILLED_COMMAND, "aborted")
    killed = stack.api.wait_for(killed, lambda found: parts(found, "tool")[-1]["changes"])
    assert changed_files(stack, killed) == ["schema/customers.sql", "schema/invoices.sql"]
    stack.api.act(killed, "resume")
    assert changed_files(stack, stack.api.wait_for(killed, "completed"))[2:] == [
        "schema/refunds.sql"
    ]

    stack.supervisor.kill()
    stack.up()
    page = watch(tabs, stack, path_of(parent))
    press_resume(page, "Restart")
    expect(card(page, "turn", "completed").last).to_contain_text("The survey found a second")
