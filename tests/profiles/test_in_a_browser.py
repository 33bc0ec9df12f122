"""The parts of the New session form that follow a choice without a reload."""

import pytest
from playwright.sync_api import expect

from tests.mcp.conftest import AWKWARD
from tests.pages.browsing import button, watch
from tests.profiles.conftest import put
from workers.lab import call, reply


@pytest.mark.slow
def test_a_profile_fills_the_form_and_details_shows_what_the_model_got(new_stack, tabs, tmp_path):
    stack = new_stack()
    project = stack.projects / "app"
    put(project, {"AGENTS.md": "Use tabs.", "api/CLAUDE.md": "Keep routes.", "api/a.py": ""})
    night = {
        "model": "anthropic/simulated",
        "workspace": project,
        "sandbox": "off",
        "check": "true",
    }
    servers = {"t": {"command": [*AWKWARD, tmp_path / "log"]}, "gone": {"command": ["not-there"]}}
    stack.configure(profiles={"night": night}, mcp=servers)
    stack.start()
    stack.lab.steps("", reply(call("read", path="api/a.py"), call("t__die", id=3)), reply("Done."))
    page = watch(tabs, stack, "/sessions/new/")
    page.get_by_label("Prompt").fill("Fix the routes")

    page.get_by_label("Profile").select_option("night")

    expect(page.get_by_label("Workspace")).to_have_value(str(project))
    expect(page.locator("#outlook")).to_contain_text("with no sandbox, once you approve them")
    page.get_by_text("More options").click()
    expect(page.get_by_label("Check", exact=True)).to_have_value("true")
    page.get_by_label("Commands and edits").select_option("auto")
    expect(page.locator("#outlook")).to_contain_text("with no sandbox, without asking")
    button(page, "Start session").click()

    expect(page.locator(".prose")).to_have_text("Done.")
    page.get_by_text("Instructions and tools").click()
    for words in ("Use tabs.", "api/CLAUDE.md", "t__die", "not-there, was not found"):
        expect(page.locator("#given")).to_contain_text(words)
    page.goto("/workers/")
    expect(page.get_by_role("row", name="gone")).to_contain_text("Down")
