"""A tool that nothing else knows of works from the offer, through approval, to the page."""

import pytest

from sessions_app import tools
from sessions_app.tools.diff import diff
from sessions_app.values import ToolResult
from tests.pages.visitor import Visitor
from workers.lab import call

pytestmark = pytest.mark.django_db(transaction=True)


class Shout(tools.Arguments, frozen=True):
    """Put a file into capitals."""

    target: str
    marks: int = 0


def shouted(call, context):
    before = context.locate(call.target).read_text()
    return before, before.upper() + "!" * call.marks


def shout(call, context):
    context.locate(call.target).write_text(shouted(call, context)[1])
    return ToolResult(True, "It is louder now.", "shouted")


def preview(call, context):
    return diff(call.target, *shouted(call, context)).text


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    # It states no effect, so it counts as changing.
    tool = tools.Tool("shout", Shout, shout, subject="target", preview=preview)
    monkeypatch.setitem(tools.REGISTRY, tool.name, tool)


def test_a_new_tool_works_from_approval_to_the_page(turn):
    shouting = turn(
        call("shout", target="./a"),
        call("Shout", target="./a", marks="2"),
        call("write", path="a", content=""),
    )
    operator, url = Visitor("operator"), shouting.session.get_absolute_url()

    waiting = shouting.go()
    assert (waiting.state, waiting.effect) == ("awaiting_approval", "changes")
    assert "Put a file into capitals." in str(shouting.script.requests[0].body)
    card = operator.get(url).one(data_kind="tool").text
    assert all(words in card for words in ("shout", "./a", "-one", "+ONE"))
    assert "edits" not in card

    operator.press(f"/tool-calls/{waiting.pk}/approve/", always="on")
    assert (shouting.go().name, shouting.last.state) == ("write", "awaiting_approval")
    assert shouting.file.read_text() == "ONE\nTWO\n!!"
    cards = operator.get(url).all(data_kind="tool", data_state="completed")
    assert ["shouted" in card.text for card in cards] == [True, True]
