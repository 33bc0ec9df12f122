"""`make test-live URL=...`: a real model answers in the browser."""

import os

import pytest
import requests
from playwright.sync_api import expect

from tests.support.client import text_of

pytestmark = [
    pytest.mark.live,
    pytest.mark.skipif(not os.environ.get("TURNWATCH_TEST_URL"), reason="no URL was given"),
]
MODEL_PATIENCE_SECONDS = 300


def first_model(url, key):
    headers = {"Authorization": f"Bearer {key}"} if key else {}
    response = requests.get(f"{url}/models", headers=headers, timeout=30)
    response.raise_for_status()
    return response.json()["data"][0]["id"]


def test_a_real_model_answers_in_the_browser(new_stack, tabs):
    url, key = os.environ["TURNWATCH_TEST_URL"].rstrip("/"), os.environ.get("TURNWATCH_TEST_KEY")
    model = os.environ.get("TURNWATCH_TEST_MODEL") or first_model(url, key)
    provider = {"protocol": "openai-chat", "base_url": url, "models": [model]}
    provider["api_key_env"] = "TURNWATCH_TEST_KEY" if key else None
    stack = new_stack(providers={"live": provider}, runner={"max_attempts": 2, "lease_seconds": 30})
    page = tabs.open(stack.up())

    page.get_by_role("link", name="New session").first.click()
    page.get_by_label("Model").fill(f"live/{model}")
    page.get_by_label("Prompt").fill(
        "What is the capital of France? Answer in words, with no tool."
    )
    page.get_by_role("button", name="Start").click()

    turn = page.locator("[data-kind=turn]")
    expect(turn).to_have_attribute("data-state", "completed", timeout=MODEL_PATIENCE_SECONDS * 1000)
    answer = text_of(stack.api.session(page.url.rstrip("/").rpartition("/")[2]))
    print(f"{model} answered: {answer}")
    longest_word = max(filter(str.isalpha, answer.replace(".", " ").split()), key=len)
    expect(page.locator("[data-kind=attempt]").last).to_contain_text(longest_word)
