"""A real model writes in a branch, and a person keeps that in a real browser."""

import pytest
from playwright.sync_api import expect

from tests.live.test_tools import PATIENCE_SECONDS, PATIENT_RUNNER
from tests.pages.browsing import button
from tests.review.repositories import git, make_repository
from tests.stories.props import card, path_of, watch

pytestmark = pytest.mark.live


def test_a_real_models_write_goes_through_changes_to_keep(
    new_stack, tabs, live_provider, live_model
):
    stack = new_stack(providers={"live": live_provider(120)}, runner=PATIENT_RUNNER).up()
    source = make_repository(stack.workspace())
    prompt, model = "Write the text hello to the file out.txt.", f"live/{live_model}"
    session = stack.api.start(prompt, model, workspace=source, isolation="branch")
    page = watch(tabs, stack, path_of(session))
    expect(card(page, "turn", "completed")).to_be_visible(timeout=PATIENCE_SECONDS * 1000)
    print(page.locator("#turns").inner_text())

    page.get_by_role("link", name="Changes").click()
    expect(page.locator('.file[data-path="out.txt"] .line.added')).to_contain_text("hello")
    button(page.locator("#verdict"), "Keep").click()
    expect(page.get_by_role("dialog")).to_contain_text("out.txt")
    button(page.get_by_role("dialog"), "Keep").click()

    expect(page.locator("#verdict")).to_contain_text("Kept as turnwatch/")
    branch = git(source, "branch", "--list", "turnwatch/*")
    assert git(source, "show", f"{branch}:out.txt") == "hello"
    assert not (source / "out.txt").exists()
