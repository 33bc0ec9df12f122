"""Silent thinking, a provider's own words and a gateway's bill, from the wire to the reader."""

import pytest
from playwright.sync_api import expect

from tests.providers.streams import block, chunk, message_end, message_start, sse
from tests.stories.props import card, path_of, unique, watch
from tests.support.client import attempts
from workers.lab import ScriptedReply, gate, http_error, raw, raw_reply


def words(index, text):
    return block("start", index, content_block={"type": "text", "text": text}), block("stop", index)


@pytest.mark.slow
def test_a_model_that_thinks_behind_pings_reads_thinking(stack, tabs):
    marker = unique("Ponder")
    thinking = block("start", 1, content_block={"type": "thinking"})
    parts = (
        raw(sse(message_start(), *words(0, "One moment."))),
        gate(f"{marker} wrote"),
        raw(sse(thinking, {"type": "ping"})),
        gate(f"{marker} thought"),
        raw(sse(block("stop", 1), *words(2, "Forty-two."), *message_end())),
    )
    stack.lab.script(marker, ScriptedReply(parts, bare=True))
    page = watch(tabs, stack, path_of(stack.api.start(marker, model="anthropic/simulated")))

    expect(card(page, "turn", "running").locator("footer")).to_contain_text("Writing")
    stack.lab.release(f"{marker} wrote")
    expect(card(page, "turn", "running").locator("footer")).to_contain_text("Thinking")
    stack.lab.release(f"{marker} thought")
    expect(card(page, "turn", "completed")).to_contain_text("Forty-two.")


def test_the_providers_own_sentence_follows_ours(stack, tabs):
    marker, said = unique("Misspelt"), "The model <b>lama</b> was not found. Did you mean llama?"
    stack.lab.script(marker, http_error(404, said))
    page = watch(tabs, stack, path_of(stack.api.start(marker)))

    expect(card(page, "turn", "failed")).to_contain_text("rejected the request")
    expect(card(page, "turn", "failed")).to_contain_text(said)


def test_a_gateways_stated_cost_spends_the_budget(stack):
    def step(number):
        function = {"name": "glob", "arguments": f'{{"pattern": "{number}*"}}'}
        asks = chunk("tool_calls", tool_calls=[{"id": f"c{number}", "function": function}])
        return raw_reply(sse(asks, {"usage": {"completion_tokens": 9, "cost": 0.5}}, "[DONE]"))

    marker = unique("Gateway")
    stack.lab.steps(marker, *map(step, range(6)))
    session = stack.api.run(marker, budget_usd=1)

    assert (session["cost_usd"], len(attempts(session))) == (1, 2)
    assert session["status"] != "completed"
