"""A real model answers in a real browser."""

import os

import pytest
from playwright.sync_api import expect

from sessions_app.config.schema import Provider
from tests.stories.props import card, spinners

pytestmark = pytest.mark.live


@pytest.mark.parametrize("protocol", ["openai-chat", "openai-responses", "anthropic"])
def test_a_real_model_answers_a_prompt_and_its_follow_up(new_stack, tabs, protocol):
    root = os.environ["TURNWATCH_TEST_URL"].rstrip("/").removesuffix("/v1")
    name = os.environ.get("TURNWATCH_TEST_MODEL") or "local"
    limit = "max_output_tokens" if protocol == "openai-responses" else "max_tokens"
    provider = Provider(
        protocol=protocol,
        base_url=root if protocol == "anthropic" else f"{root}/v1",
        body={limit: 80, "temperature": 0},
    )
    stack = new_stack(providers={"live": provider}, runner={"lease_seconds": 60}).up()

    page = tabs.open(stack, "/sessions/new/")
    page.get_by_label("Prompt").fill("What is the capital of France?")
    page.get_by_label("Model").fill(f"live/{name}")
    page.get_by_role("button", name="Start session").click()
    expect(card(page, "turn", "completed")).to_contain_text("Paris", timeout=120_000)

    page.get_by_label("Prompt").fill("And what is the capital of Italy?")
    page.get_by_role("button", name="Send").click()
    expect(card(page, "turn", "completed").nth(1)).to_contain_text("Rome", timeout=120_000)
    expect(spinners(page)).to_have_count(0)
    print(page.locator("#turns").inner_text())
