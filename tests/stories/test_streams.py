"""The provider's stream goes wrong."""

import re

import pytest
from playwright.sync_api import expect

from tests.stories.props import (
    LONG_COMMAND,
    MARK,
    attempt_states,
    call_states,
    card,
    long_command_child,
    marks,
    path_of,
    press_resume,
    spinners,
    unique,
    watch,
)
from tests.support.client import attempts, text_of
from tests.support.processes import is_gone
from tests.support.waiting import wait_until
from workers.lab import call, gate, http_error, reasoning, reply, reset, stall

LIBRARY_WORDS = re.compile("ECONNRESET|Errno|ClientPayload|aiohttp|Traceback|reset by peer", re.I)


@pytest.mark.parametrize("on_interrupt", ["ask", "resume"])
def test_the_phantom_tool(stack, tabs, on_interrupt):
    marker, said = unique("Phantom"), "I will leave a mark."
    dropped = reply(gate(marker), said, MARK, fault=reset("in_tool_input"))
    script = stack.lab.steps(marker, [dropped, reply(said, MARK)], reply("All done."))
    session = stack.api.start(marker, on_interrupt=on_interrupt)
    page = watch(tabs, stack, path_of(session))
    stack.lab.release(marker)

    if on_interrupt == "ask":
        expect(card(page, "tool", "not_run")).to_contain_text("Not run")
        expect(card(page, "turn", "interrupted")).to_be_visible()
        expect(spinners(page)).to_have_count(0)
        assert marks(session) == 0
        assert "not sent to the model" in press_resume(page)

    expect(card(page, "turn", "completed")).to_contain_text("All done.")
    expect(spinners(page)).to_have_count(0)
    expect(card(page, "tool", "not_run")).to_be_hidden()
    expect(card(page, "tool", "failed")).to_have_count(0)
    assert page.inner_text("main").count(said) == 1
    assert not LIBRARY_WORDS.search(page.content())
    assert (marks(session), len(script.requests)) == (1, 3)
    assert script.requests[1].body == script.requests[0].body
    assert stack.api.session(session)["attention"] == []


def test_the_double_turn(stack, tabs):
    marker = unique("Double")
    script = stack.lab.script(marker, reply("Half an answer", gate(marker), reset()))
    session = stack.api.start(marker)
    page = watch(tabs, stack, path_of(session))
    expect(card(page, "attempt", "streaming")).to_contain_text("Half an answer")
    stack.lab.release(marker)
    expect(card(page, "turn", "interrupted")).to_contain_text("connection to the provider dropped")
    expect(card(page, "attempt", "interrupted")).to_contain_text("Half an answer")
    expect(spinners(page)).to_have_count(0)
    assert len(script.requests) == 1


def test_a_retry_counts_down_to_the_servers_hint_and_yields_to_stop(stack, tabs):
    marker = unique("Countdown")
    script = stack.lab.script(marker, http_error(503), http_error(429, retry_after=50))
    session = stack.api.start(marker)
    page = watch(tabs, stack, path_of(session))
    waiting = card(page, "turn", "waiting")
    expect(waiting).to_contain_text(re.compile(r"Attempt 3 in \d+\ss"))
    expect(waiting).not_to_have_text(waiting.text_content())
    page.get_by_role("button", name="Stop").first.click()
    expect(card(page, "turn", "cancelled")).to_be_visible()
    assert (attempt_states(stack.api.session(session)), len(script.requests)) == (
        ["failed", "failed"],
        2,
    )


def test_stop_ends_a_stream_with_its_text_and_a_command_with_its_processes(stack):
    talker, worker = unique("Talker"), unique("Worker")
    script = stack.lab.script(talker, reply("So far", stall()))
    stack.lab.script(worker, reply(LONG_COMMAND, MARK))
    talking, working = stack.api.start(talker), stack.api.start(worker)

    stack.api.wait_for(talking, lambda found: text_of(found) == "So far")
    stack.api.act(talking, "cancel")
    assert (stack.api.session(talking)["status"], text_of(stack.api.session(talking))) == (
        "cancelled",
        "So far",
    )
    assert script.wait_for_end(1).hung_up

    child = long_command_child(working)
    stack.api.act(working, "cancel")
    assert call_states(stack.api.session(working)) == ["interrupted", "not_run"]
    wait_until(lambda: is_gone(child), "the command's child to end")


@pytest.mark.parametrize(
    ("answer", "requests"),
    [(reply(), 3), (reply(reasoning("Hm, well.")), 1)],
    ids=["nothing", "reasoning"],
)
def test_the_empty_success(stack, tabs, answer, requests):
    marker = unique("Empty")
    script = stack.lab.script(marker, answer)
    session = stack.api.start(marker)
    page = watch(tabs, stack, path_of(session))
    expect(card(page, "turn", "failed")).to_contain_text("without an answer")
    assert (stack.api.session(session)["turns"][0]["error"]["kind"], len(script.requests)) == (
        "empty",
        requests,
    )


@pytest.mark.parametrize("window_is_known", [pytest.param(True, marks=pytest.mark.slow), False])
def test_the_long_night(new_stack, tabs, window_is_known):
    window, steps, marker = 6000, 14, unique("Night")
    stack = new_stack(runner={"lease_seconds": 60})
    provider = stack.lab.provider("anthropic", context_window=window if window_is_known else None)
    model = stack.add_provider("small", provider)
    chatty = [
        reply(call("shell", command=f"echo ran >> marks; seq {n}000 {n}999 | tr '\\n' x; seq 300"))
        for n in range(1, steps + 1)
    ]
    outage = [http_error(503)] * 5
    summary = reply(f"Still working on: {marker}")
    stack.lab.script(
        marker,
        *chatty[:5],
        *outage,
        *chatty[5:],
        reply("Morning."),
        summary=summary,
        context_window=window,
    )
    session = stack.up().api.run(marker, model)

    assert (session["status"], marks(session)) == ("completed", steps)
    outputs = [
        part.get("output") or "" for attempt in attempts(session) for part in attempt["parts"]
    ]
    assert len("".join(outputs)) / 4 > 3 * window
    assert sum(attempt["purpose"] == "compaction" for attempt in attempts(session)) >= 3
    expect(watch(tabs, stack, path_of(session)).locator("main")).to_contain_text(
        re.compile("compact|summar", re.I)
    )
