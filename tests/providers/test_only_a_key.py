"""A vendor's variables alone, through real processes to the page."""

import pytest
from playwright.sync_api import expect

from tests.support.client import attempts
from workers.lab import Rules, reasoning, reply

KEY = "made-up-token"


@pytest.mark.slow
def test_a_gateway_that_refuses_a_default_still_shows_reasoning_and_no_secret(new_stack, tabs):
    stack = new_stack()
    rules = Rules(key=KEY, unknown_fields=("eager_input_streaming",), output_limit=20_000)
    stack.configure(providers={})
    stack.env |= {
        "ANTHROPIC_AUTH_TOKEN": KEY,
        "ANTHROPIC_BASE_URL": stack.lab.provider("anthropic", rules=rules).base_url,
        "ANTHROPIC_CUSTOM_HEADERS": "X-Team: billing",
    }
    stack.lab.script("Fix billing", reply(reasoning("The totals first."), "Fixed."))

    session = stack.up().api.run(f"Fix billing, with {KEY}", "anthropic/claude-opus-5-5")

    assert [each["state"] for each in attempts(session)] == ["failed", "failed", "completed"]
    answer = attempts(session)[-1]
    assert answer["fallbacks"] == ["no_eager_tool_input", "no_output_over_20000"]
    page = tabs.open(stack, f"/sessions/{session['id']}/")
    expect(page.locator("[data-kind=attempt]").last).to_contain_text("The totals first.")
    page = tabs.open(stack, f"/admin/sessions_app/attempt/{answer['id']}/capture/")
    sent = page.get_by_role("region", name="Sent")
    expect(sent).to_contain_text(f"Fix billing, with {'*' * len(KEY)}")
    expect(sent).to_contain_text("x-team: billing")
    expect(page.get_by_text("keys and other secrets are masked")).to_be_visible()
    expect(sent).not_to_contain_text(KEY)
