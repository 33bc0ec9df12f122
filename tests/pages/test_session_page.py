import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from dashboard.pages.markup import MAX_MARKDOWN_CHARACTERS
from dashboard.pages.session_page import ATTEMPTS_PER_PAGE
from sessions_app import actions
from sessions_app.models import Session
from sessions_app.values import PartDraft
from sessions_app.vocabulary import Ending, PartType
from tests.pages.visitor import Visitor
from tests.support.record import (
    OTHER_MODEL,
    RATE_LIMITED,
    UNAUTHORIZED,
    call,
    cut_call,
    reasoning,
    task,
    text,
)


def sentence(page):
    return page.one(id="verdict").all("span", **{"class": "state"})[0].text


def take_steps(record, session, count):
    for number in range(count):
        record.reply(session, text(f"Step {number}."), call("shell", command=f"echo {number}"))
        record.run_tool(session, f"{number}")


def test_a_call_that_never_ran_is_neutral_and_the_librarys_words_are_not_shown(record, operator):
    session = record.start()
    record.drop(session, text("Building."), cut_call("shell"))

    page = operator.get(session)

    card = page.one(data_kind="tool")
    assert (card.attributes["data-state"], card.attributes["data-tone"]) == ("not_run", "grey")
    assert "Not run: the connection dropped first" in card.text
    assert sentence(page) == "Interrupted: the connection to the provider dropped."
    assert page.one(id="verdict").buttons == ["Resume", "Dismiss"]
    assert "ConnectionReset" not in page.text
    assert page.all(data_tone="red") == []


def test_after_a_resume_the_cut_attempt_is_one_closed_line_and_nothing_is_amber(record, operator):
    session = record.start()
    record.drop(session, text("Building."), cut_call("shell"))
    actions.resume(session.pk, "ada")
    record.reply(session, text("Building."))

    page = operator.get(session).one("main")

    fold = page.one(data_kind="attempt", data_state="interrupted").one("details")
    assert "open" not in fold.attributes
    assert fold.one("summary").text == "Attempt 1 was interrupted and resumed · 1 call not run"
    assert "Resumed by ada" in page.text
    assert page.all(data_tone="amber") == []
    assert "Resume" not in page.buttons


def test_a_retry_is_amber_with_a_countdown_and_grey_once_over(record, viewer):
    session = record.start()
    record.drop(session, failure=RATE_LIMITED)
    waiting = viewer.get(session)
    assert sentence(waiting).startswith("Rate limited. Attempt 2")
    assert waiting.one(id="verdict").all("time", data_style="until")
    assert waiting.spinners == 0

    record.reply(session, text("Done."))
    over = viewer.get(session).one("main")
    assert "Attempt 1 was retried · rate limited" in over.text
    assert over.all(data_tone="amber") == over.all(data_tone="red") == []


@pytest.mark.parametrize(
    ("parts", "how", "expected"),
    [
        ([text("Yes.")], {}, "Completed."),
        ([text("Ye")], {"ending": Ending.LENGTH}, "Completed, but the reply was cut short"),
        ([PartDraft(0, PartType.REFUSAL, "No.")], {}, "Completed, but the model refused."),
        ([], {"failure": UNAUTHORIZED}, "Failed: the provider did not accept the credentials."),
        ([reasoning("Hm.")], {}, "Failed: the model ended its reply without an answer."),
    ],
)
def test_the_banner_says_how_the_turn_ended(record, viewer, parts, how, expected):
    session = record.start()
    record.reply(session, *parts, **how)
    assert sentence(viewer.get(session)).startswith(expected)


def test_a_failure_that_a_person_resumed_is_not_called_a_retry(record, viewer):
    session = record.start()
    record.drop(session, failure=UNAUTHORIZED)
    actions.resume(session.pk, "ada")
    assert "Attempt 1 failed and was resumed · credentials refused" in viewer.get(session).text


def test_a_fallbacks_reply_names_both_models(record, viewer):
    session = record.start(fallback_models=[OTHER_MODEL])
    record.drop(session, failure=RATE_LIMITED)
    record.reply(session, text("Done."))

    refused, answered = viewer.get(session).all(data_kind="attempt")

    assert "Fallback" not in refused.text
    assert "Fallback: test/other in place of test/model" in answered.text


def test_a_long_prompt_and_a_long_note_load_whole_on_request(record, viewer):
    words = f"{'word ' * 1000}<end>"
    session = record.start(words)
    actions.add_note(session.pk, words, "ada")

    page = viewer.get(session)

    assert "<end>" not in page.text
    links = [
        fold.attributes["data-loads"] for fold in page.all("details", **{"class": "fold replaces"})
    ]
    assert [viewer.get(link).text for link in links] == [words, words]


def test_a_reply_too_large_to_format_shows_its_start_and_loads_whole(record, viewer):
    session = record.start()
    record.reply(session, text("**Start** " + "x" * MAX_MARKDOWN_CHARACTERS + " <end>"))

    attempt = viewer.get(session).one(data_kind="attempt")

    assert attempt.text.startswith("1 Shown as plain text: this is too large to format. **Start**")
    assert len(attempt.text) < 4000
    assert viewer.get(attempt.one("details").attributes["data-loads"]).text.endswith("x <end>")


@pytest.mark.slow
def test_a_reply_of_very_many_parts_shows_its_ends_and_loads_the_rest_on_request(record, viewer):
    session = record.start()
    record.reply(session, *(text(f"Part **{n}**") for n in range(230)))

    attempt = viewer.get(session).one(data_kind="attempt")

    shown = [int(bold.text) for bold in attempt.all("strong")]
    assert shown == [*range(180), *range(210, 230)]
    fold = attempt.one("details")
    assert fold.one("summary").text == "Show 30 more parts from the middle of this reply"
    rest = viewer.get(fold.attributes["data-loads"])
    assert [int(bold.text) for bold in rest.all("strong")] == [*range(180, 210)]


def test_deeply_nested_arguments_do_not_swell(record, viewer):
    nested = [0] * 50_000
    for _ in range(50):
        nested = [nested]
    session = record.start()
    record.reply(session, call("glob", pattern="*", more=nested))
    [stored] = record.calls(session)
    assert len(viewer.client.get(f"/tool-calls/{stored.pk}/input/").text) < 200_000


def test_an_open_thinking_block_with_no_words_reads_thinking(record, viewer):
    session = record.start()
    record.stream(session, text("Let me see."), reasoning(""))
    assert sentence(viewer.get(session)).startswith("Thinking")


def test_a_lapsed_lease_stops_every_spinner_before_any_sweeper_comes(record, viewer):
    session = record.start()
    record.reply(session, call("shell", command="make"))
    places = (session, "/", "/sessions/")
    assert all(viewer.get(place).spinners for place in places)

    record.lapse(session)

    for place in places:
        page = viewer.get(place)
        assert page.spinners == 0
        assert "Unresponsive" in page.text


def test_a_command_in_doubt_says_so_and_shows_what_the_model_is_told(record, viewer):
    session = record.start()
    record.reply(session, call("shell", command="make deploy"))
    record.lose_worker(session)

    page = viewer.get(session)

    assert sentence(page) == "Aborted: the worker was lost while this was running: make deploy"
    card = page.one(data_kind="tool", data_state="interrupted")
    assert "Started, outcome unknown" in card.text
    assert "during this reply" not in page.text
    assert "its outcome is unknown" in viewer.get(card.one("details").attributes["data-loads"]).text


def test_a_dropped_subagent_is_flagged_until_its_late_result_arrives(record, operator):
    parent = record.start()
    record.reply(parent, task("Survey"))
    [child] = record.children(parent)
    record.drop(child, text("So far"))
    record.reply(parent, text("Done without it."))
    page = operator.get(parent)
    assert sentence(page) == "Completed, but 1 subagent dropped."
    assert page.one(data_kind="tool", data_state="dropped").buttons == ["Restart", "Dismiss"]
    assert sentence(operator.get(child)).startswith("Subagent dropped: the connection")

    actions.resume(child.pk, "ada")
    page = operator.get(parent)
    assert sentence(page) == "Completed, with 1 subagent still to report."
    assert "restarted by ada" in page.one(data_kind="tool").text

    record.reply(child, text("Twelve tables."))
    late = operator.get(parent).one(data_trigger="subagent_result").text
    assert "Late result from a subagent" in late
    assert "Twelve tables." in late


def test_a_parent_that_waits_for_a_decision_says_so(record, operator):
    parent = record.start(on_subagent_drop="wait")
    record.reply(parent, task("Survey"))
    record.drop(record.children(parent)[0], text("So far"))

    page = operator.get(parent)

    assert sentence(page) == "Held until a person decides: 1 subagent dropped."
    assert page.one(id="verdict").buttons == ["Restart it", "Dismiss"]


def test_a_grandchilds_approval_is_on_the_roots_page_with_nothing_hidden(record, operator):
    root = record.start(approvals="ask")
    record.reply(root, task("Child"))
    [child] = record.children(root)
    record.reply(child, task("Grandchild"))
    record.reply(record.children(child)[0], call("shell", command="ls \u202e;rm -r ."))

    card = operator.get(root).one(id="pending").one(data_state="awaiting_approval")

    assert "Grandchild asks" in card.text
    assert "ls \\u202e;rm -r ." in card.text
    assert card.buttons == ["Approve", "Deny"], "a compound command has no standing approval"


def test_prompts_behind_a_cut_turn_are_shown_as_held(record, viewer):
    session = record.start()
    reply = record.stream(session, text("Hm"))
    actions.submit_prompt(session.pk, "And then this.", "ada")
    assert "Queued until this turn ends And then this." in viewer.get(session).text
    reply.end(failure=UNAUTHORIZED)
    assert "Held until Resume" in viewer.get(session).one(id="pending").text


def test_a_compaction_is_a_labelled_fold_and_not_an_answer(record, viewer):
    session = record.start()
    take_steps(record, session, 1)
    summary = record.stream(session, text("So far: one step."))
    session.attempts.filter(ended_at=None).update(purpose="compaction", summarizes_before=1)
    assert sentence(viewer.get(session)).startswith("Compacting")
    summary.end()

    fold = viewer.get(session).one(id=f"compaction-{summary.attempt.pk}")

    assert fold.one("summary").text.startswith("Compacted: the model now gets a summary")
    assert "open" not in fold.attributes


def test_only_a_read_that_succeeded_may_fold_into_a_run(record, viewer):
    session = record.start()
    for part, ok in (
        (call("read", path="a.txt"), True),
        (call("grep", pattern="a"), True),
        (call("read", path="absent.txt"), False),
        (call("grep", pattern="("), False),
        (call("write", path="a.txt", content="a"), True),
    ):
        record.reply(session, part)
        record.run_tool(session, ok=ok)
    record.reply(session, call("read", path="still-running.txt"))

    cards = viewer.get(session).all(data_kind="tool")

    assert [card.attributes.get("data-reads") for card in cards] == ["file", "search", *[None] * 4]


def test_long_output_is_cut_to_its_end_and_loads_whole_on_request(record, viewer):
    session = record.start()
    record.reply(session, call("shell", command="seq 500"))
    record.run_tool(session, "".join(f"\x1b[32mline {n}\x1b[0m\n" for n in range(500)))

    card = viewer.get(session).one(data_kind="tool")

    assert "line 499 Show all 500 lines" in card.text
    assert "line 400" not in card.text
    assert viewer.get(card.one("details").attributes["data-loads"]).text.startswith(
        "line 0 line 1 "
    )


def test_a_long_session_opens_on_its_newest_steps_at_a_fixed_number_of_queries(record, viewer):
    def load():
        with CaptureQueriesContext(connection) as queries:
            return viewer.get(session), len(queries)

    session = record.start()
    take_steps(record, session, ATTEMPTS_PER_PAGE + 1)
    _, before = load()
    take_steps(record, session, 4)
    page, after = load()

    assert after == before
    assert len(page.all(data_kind="attempt")) == ATTEMPTS_PER_PAGE
    earlier = viewer.get(page.one(id="earlier").one("button").attributes["hx-get"])
    assert len(earlier.all(data_kind="attempt")) == 5
    assert earlier.buttons == []

    oldest_bar = page.one(id="waterfall").one("svg").all("a")[0].attributes["href"]
    path, _, card_id = oldest_bar.partition("#")
    assert page.all(id=card_id) == []
    assert viewer.get(path).one(id=card_id)


def test_an_imported_session_offers_no_way_to_run_it(record, operator):
    session = record.start()
    record.drop(session, text("Hm"))
    Session.objects.update(source="opencode")

    page = operator.get(session).one("main")

    assert "Imported from opencode; read-only" in page.text
    assert not {"Resume", "Send", "Stop"} & set(page.buttons)


def test_only_an_admin_gets_links_to_the_admin(record, operator):
    session = record.start()
    record.reply(session, text("Done."))
    admin = Visitor("admin")

    def links(visitor):
        hrefs = (a.attributes["href"] for a in visitor.get(session).all("a"))
        return [href for href in hrefs if href.startswith("/admin/")]

    assert links(operator) == []
    assert [admin.client.get(href).status_code for href in links(admin)] == [200, 200, 200]


@pytest.mark.parametrize("query", ["?from=x", "?from=-1", "earlier/", f"earlier/?before={10**30}"])
def test_a_bad_position_is_refused_with_its_cause(record, viewer, query):
    page = viewer.get(record.start().get_absolute_url() + query, 400)
    assert "must be a position in the session" in page.text
