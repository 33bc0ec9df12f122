"""What a card claims about files, and the header about the check: never more than is known."""

import pytest
from django.utils import timezone

from dashboard.pages.fragments import render
from dashboard.pages.templatetags.console import card
from sessions_app.files.values import CallFiles, FileChange, Other
from sessions_app.models import Part
from sessions_app.timeline.banner import banner_of
from sessions_app.timeline.tree import tree_of
from sessions_app.timeline.views import part_view
from tests.pages.visitor import parse
from tests.support.record import text

TWO = {"changes": [FileChange(name, "added", 1, 0) for name in "ab"], "count": 2}


@pytest.mark.parametrize(
    ("state", "files", "said"),
    [
        ("interrupted", CallFiles(**TWO), ["Cut off, changed 2 files", "else it did is unknown"]),
        ("interrupted", CallFiles(), ["Started, outcome unknown", "changes unknown"]),
        ("failed", CallFiles(unknown="Too large."), ["changes unknown", "Too large."]),
        (
            "completed",
            CallFiles(**TWO, alongside=[Other(None, "a <b>Revert</b>")]),
            ["2 files changed while this ran", "while this ran: a <b>Revert</b>."],
        ),
        (
            "completed",
            CallFiles(changes=[], outside=TWO["changes"]),
            ["changed no files", "outside any call, before this began: a, b."],
        ),
    ],
)
def test_a_commands_card_says_what_is_known_of_its_files(state, files, said):
    now = timezone.now()
    call = Part(type="tool", name="shell", state=state, files=files.as_json())
    call.started_at = call.ended_at = now
    view = part_view(call, "")

    shown = parse(render("session/tool.html", None, call=view, card=card(view))).text

    assert [words for words in said if words not in shown] == []


def test_the_header_says_checked_only_of_a_check_that_passed_on_these_files(record):
    session = record.start()
    record.reply(session, text("Done."))
    session = record.fresh(session)
    session.check_command = "make test"

    def header(check_state, review=""):
        session.check_state, session.review = check_state, review
        banner = banner_of(session, tree_of(session))
        return [each.words for each in (banner.activity, *banner.standings)]

    assert header("") == ["Completed.", "Not checked"]
    assert header("passed") == ["Checked: make test passed."]
    assert header("failed") == ["Completed, but the check failed."]
    assert header("stale") == ["Completed, but the files changed after the check."]
    assert header("failed", "discarded") == ["Discarded.", "Check failed: make test"]


def test_the_context_is_the_providers_last_count_over_the_models_window(record, viewer):
    session = record.start()
    assert "context" not in viewer.get(session).one(id="verdict").text

    record.reply(session, text("Done."), context_tokens=340_000)

    assert "context 34%" in viewer.get(session).one(id="verdict").text
