"""A real model answers in a real browser."""

import pytest
from playwright.sync_api import expect

from tests.stories.props import card, spinners
from tests.support.client import text_of

pytestmark = pytest.mark.live

MODEL_PATIENCE_MS = 300_000


def test_a_real_model_answers_a_prompt_and_its_follow_up(
    new_stack, tabs, live_provider, live_model
):
    # A small model that is offered tools calls one, even for a plain question.
    stack = new_stack(
        providers={"live": live_provider(80)},
        runner={"lease_seconds": 60},
        profiles={"chat": {"model": f"live/{live_model}", "tools": []}},
    ).up()
    page = tabs.open(stack)
    prompt, answers = page.get_by_role("textbox", name="Prompt"), card(page, "turn", "completed")

    page.get_by_role("link", name="New session").first.click()
    page.get_by_label("Profile").select_option("chat")
    expect(page.locator("#id_model")).to_have_value(f"live/{live_model}")
    prompt.fill("What is the capital of France?")
    page.get_by_role("button", name="Start session").click()
    expect(answers).to_contain_text("Paris", timeout=MODEL_PATIENCE_MS)

    prompt.fill("And what is the capital of Italy?")
    page.get_by_role("button", name="Send").click()
    expect(answers.nth(1)).to_contain_text("Rome", timeout=MODEL_PATIENCE_MS)
    expect(spinners(page)).to_have_count(0)

    stored = text_of(stack.api.session(page.url.rstrip("/").rpartition("/")[2]))
    longest_word = max(filter(str.isalpha, stored.replace(".", " ").split()), key=len)
    expect(page.locator("#turns")).to_contain_text(longest_word)
    assert "Rome" in stored
    print(page.locator("#turns").inner_text())
