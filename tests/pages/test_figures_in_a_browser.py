"""Quotes, lower bounds, counts and a denied diff, as a reader sees them."""

import pytest
from msgspec.structs import replace
from playwright.sync_api import expect

from sessions_app import actions, lifecycle
from sessions_app.lifecycle import steps
from sessions_app.values import ToolResult
from tests.pages.browsing import watch
from tests.support.record import UNAUTHORIZED, Record, call, task, text

MODEL = "anthropic/simulated"
PRICED = {"protocol": "openai-chat", "prices": {"model": {"input": 250, "output": 0}}}


def build():
    """Runs on the stack's database, and returns the sessions' ids by name."""
    record = Record()
    builders = (quoted, killed, restarted, estimated, denied)
    return {builder.__name__: str(builder(record).pk) for builder in builders}


def quoted(record):
    session = record.start(model=MODEL)
    record.drop(session, failure=replace(UNAUTHORIZED, quote="Key <b>old</b> expired."))
    return session


def killed(record):
    session = record.start(model=MODEL)
    record.reply(session, call("shell", command="make deploy"))
    record.lose_worker(session)
    return session


def restarted(record):
    parent = record.start(model=MODEL, on_subagent_drop="wait")
    record.reply(parent, task("Survey"))
    [child] = record.children(parent)
    record.reply(child, call("shell", command="make"))
    record.run_tool(child, "No rule.", ok=False)
    record.drop(child, text("So far"))
    actions.resume(child.pk, "ada")
    record.reply(child, text("Done."))
    record.reply(parent, text("Surveyed."))
    return parent


def estimated(record):
    session = record.start(model="priced/model", budget_usd=5)
    record.reply(session, call("shell", command="make"))
    record.run_tool(session)
    record.drop(session, text("A long reply"))
    return session


def denied(record):
    session = record.start(model=MODEL, approvals="ask")
    record.stream(session, call("write", path="a.txt", content="new")).end()
    lease = record.lease(session)
    edit = lifecycle.advance(lease, can_preview=True).call
    steps.ask_with_preview(lease, edit.pk, ToolResult(True, "", diff="-lost\n+new\n"))
    actions.deny(edit.pk, "ada", "Keep <that> line.")
    record.reply(session, text("Left as it was."))
    return session


@pytest.mark.slow
def test_each_is_visible_and_says_no_more_than_is_known(new_stack, tabs):
    stack = new_stack(runner={"lease_seconds": 600}, providers={"priced": PRICED}).start(workers=0)
    ids = stack.query(f"__import__({__name__!r}, fromlist=['build']).build()")
    page = watch(tabs, stack, {"id": ids["quoted"]})
    card = page.locator("[data-kind=tool]")

    def shows(scope, words):
        expect(scope.get_by_text(words).first).to_be_visible()

    shows(page.locator("#verdict q"), "Key <b>old</b> expired.")

    page.goto(f"/sessions/{ids['killed']}/")
    shows(card, "at least")

    page.goto(f"/sessions/{ids['restarted']}/")
    shows(card, "2 steps")
    shows(card, "1 failed call")

    page.goto(f"/sessions/{ids['estimated']}/")
    shows(page.locator("#verdict"), "≥ $0.25")
    shows(page.locator("#verdict"), "budget counts an estimated $")

    page.goto(f"/sessions/{ids['denied']}/")
    shows(card.locator("pre.diff"), "-lost")
    shows(card, "Denied by ada: Keep <that> line.")
