"""Questions, fallback and `after`, through real workers and the lab's strict protocols."""

from contextlib import closing

import pytest
from playwright.sync_api import expect

from tests.api.test_run_command import Terminal
from tests.stories.props import card, path_of, unique, watch
from tests.stories.test_checks import EVERY_MODEL
from tests.support.client import attempts, parts
from tests.support.stack import MODELS
from tests.support.waiting import PATIENCE_SECONDS
from workers.lab import call, gate, http_error, reasoning, reply

QUESTION = reply(call("ask", question="Sphinx or MkDocs?", options=["Sphinx", "MkDocs"]))


@pytest.mark.parametrize("first", EVERY_MODEL)
def test_another_vendor_takes_over_between_a_question_and_its_answer(stack, first):
    second = MODELS[(MODELS.index(first) + 1) % len(MODELS)]
    marker = unique("Guide")
    asks = reply(reasoning("I must ask."), *QUESTION.parts)
    script = stack.lab.script(marker, asks, http_error(503), reply("MkDocs it is."))
    session = stack.api.start(marker, first, questions=True, fallback_models=[second])
    [question] = parts(stack.api.wait_for(session, "waiting"), "tool")
    stack.api.post(f"/tool-calls/{question['id']}/answer", text="MkDocs")

    session = stack.api.wait_for(session, "completed")
    assert [(a["model"], a["state"], a["fallback_for"]) for a in attempts(session)] == [
        (first, "completed", None),
        (first, "failed", None),
        (second, "completed", first),
    ]
    assert "MkDocs" in script.requests[-1].messages[-1].results[0].text


def test_a_session_starts_by_itself_once_the_one_before_has_completed(stack):
    marker = unique("First")
    stack.lab.script(marker, reply(gate(marker), "Done."))
    second = stack.api.start(unique("Second"), after=stack.api.start(marker)["id"])
    assert (second["status"], second["waiting_for"]) == ("waiting", "session")
    stack.lab.release(marker)
    stack.api.wait_for(second, "completed")


@pytest.mark.slow
def test_a_question_comes_to_open_pages_and_is_answered_from_the_overview(stack, tabs):
    marker = unique("Overview")
    stack.lab.script(marker, reply(gate(marker), *QUESTION.parts), reply("Done."))
    session = stack.api.start(marker, questions=True)
    overview, page = watch(tabs, stack, "/"), watch(tabs, stack, path_of(session))
    stack.lab.release(marker)

    expect(card(page, "tool", "awaiting_answer").get_by_label("Your answer")).to_be_visible()
    row = overview.locator(f"#need-{session['id']}")
    row.get_by_role("button", name="MkDocs").click()

    expect(row).to_have_count(0)
    expect(card(page, "tool", "completed")).to_contain_text("admin answered: MkDocs")


@pytest.mark.slow
def test_a_terminal_answers_by_number(stack):
    marker = unique("Terminal")
    script = stack.lab.script(marker, QUESTION, reply("Done."))
    with closing(Terminal(stack, marker, "--questions")) as terminal:
        assert "2. MkDocs" in terminal.expect("Your answer?")
        terminal.type("2")
        assert terminal.process.wait(PATIENCE_SECONDS) == 0
    assert script.requests[-1].messages[-1].results[0].text == "MkDocs"
