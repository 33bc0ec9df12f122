import pytest
from playwright.sync_api import expect

from tests.stories.props import call_states, card, path_of, press_resume, watch
from tests.support.client import attempts, text_of
from tests.support.waiting import wait_until
from workers.demo import fleet


@pytest.mark.slow
def test_the_demo_plays_every_story_and_its_restart_works_after_a_restart(new_stack, tabs):
    stack = new_stack(runner={"lease_seconds": 60})
    stack.configure(providers={})
    stack.up("--demo")

    def reaches(story, status):
        def find():
            listed = stack.api.get("/sessions")["items"]
            return next((session for session in listed if session["title"] == story.title), None)

        return stack.api.wait_for(wait_until(find, story.title), status)

    assert call_states(reaches(fleet.CLEAN_RUN, "completed")) == ["failed"] + ["completed"] * 4
    assert attempts(reaches(fleet.RATE_LIMITED, "completed"))[0]["error"]["kind"] == "rate_limit"
    assert call_states(reaches(fleet.NOT_RUN, "interrupted")) == ["not_run"]
    assert reaches(fleet.APPROVAL, "waiting")["attention"] == ["approval"]
    assert text_of(reaches(fleet.ABORTED, "aborted")).startswith("Here is a plan")
    parent = reaches(fleet.DROPPED_SUBAGENT, "completed")
    assert parent["attention"] == ["dropped_subagent"]

    stack.supervisor.kill()
    stack.up()
    page = watch(tabs, stack, path_of(parent))
    press_resume(page, "Restart")
    expect(card(page, "turn", "completed").last).to_contain_text("The survey found a second")
