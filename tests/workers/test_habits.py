"""What other models and servers do that must neither wedge a session nor pass as success."""

import pytest
from msgspec.structs import replace

from sessions_app import lifecycle
from sessions_app.config.schema import Provider
from sessions_app.values import Exchange, Failure, Usage
from sessions_app.vocabulary import Ending, ErrorKind
from tests.support.record import MODEL, OTHER_MODEL, call, reasoning, task, text
from workers import history
from workers.providers.errors import classify

OVERFLOW = Failure(ErrorKind.CONTEXT_OVERFLOW)
REJECTED = Failure(ErrorKind.INVALID_REQUEST, "HTTP 400: words that no table has")
BROKEN = Failure(ErrorKind.UNAVAILABLE, "HTTP 500: words that no table has", transient=True)
WRITTEN = '<tool_call>{"name": "shell", "arguments": {"command": "make"}}</tool_call>'


@pytest.fixture
def window(record, configure):
    def set_to(tokens):
        configure(providers={"test": Provider(protocol="openai-chat", context_window=tokens)})

    return set_to


def reads(record, session, count, size):
    for number in range(count):
        record.reply(session, call("read", path=str(number)))
        record.run_tool(session, f"file {number} " + "x" * size)


def fail(record, session, failure, status=400):
    asking = record.stream(session)
    asking.end(failure=failure, exchange=Exchange(status=status))
    return asking.attempt.purpose


def outcome(record, session):
    turn = record.turn(session)
    return turn.state, turn.error_kind


@pytest.mark.parametrize("status", [200, 400, 422])
def test_a_rejection_of_the_largest_request_so_far_is_answered_by_compacting(
    record, window, status
):
    window(None)
    session = record.start()
    reads(record, session, 3, 9000)
    fail(record, session, REJECTED, status)
    assert record.reply(session, text("The summary.")).purpose == "compaction"
    record.reply(session, text("Done."))
    assert outcome(record, session) == ("completed", "")


@pytest.mark.parametrize(("size", "status"), [(10, 400), (9000, 404)])
def test_a_rejection_that_size_cannot_explain_fails_at_once(record, window, size, status):
    window(None)
    session = record.start()
    reads(record, session, 3, size)
    fail(record, session, REJECTED, status)
    assert outcome(record, session) == ("failed", "invalid_request")


def test_a_request_well_inside_the_stated_window_compacts_only_when_rejected_twice(record):
    session = record.start()
    reads(record, session, 3, 9000)
    fail(record, session, REJECTED)
    assert outcome(record, session) == ("failed", "invalid_request")
    lifecycle.resume(session.pk, "admin")
    fail(record, session, REJECTED)
    assert record.stream(session).attempt.purpose == "compaction"


def test_a_rejection_that_a_summary_does_not_cure_keeps_its_own_cause(record, window):
    window(None)
    session = record.start()
    reads(record, session, 3, 9000)
    purposes = []
    while record.turn(session).is_open:
        purposes.append(fail(record, session, REJECTED))
    assert purposes[:2] == ["reply", "compaction"]
    assert outcome(record, session) == ("failed", "invalid_request")
    assert history.load(session, MODEL).summary is None


def test_a_server_that_keeps_breaking_is_tried_once_with_a_summary(record, window):
    window(None)
    session = record.start()
    reads(record, session, 3, 9000)
    purposes = [fail(record, session, BROKEN, 500) for _ in range(8)]
    assert purposes == ["reply"] * 4 + ["compaction"] + ["reply"] * 3


def test_our_own_estimate_counts_when_the_server_always_reports_the_same(record, window):
    window(8192)
    session = record.start()
    for number in range(12):
        asking = record.stream(session, call("read", path=str(number)))
        if asking.attempt.purpose == "compaction":
            break
        asking.end(context_tokens=4098)
        record.run_tool(session, f"file {number} " + "x" * 3000)
    assert asking.attempt.purpose == "compaction"


def test_a_limit_that_the_provider_named_holds_for_later_steps_of_that_model(record):
    session = record.start()
    reads(record, session, 6, 9000)
    fail(record, session, replace(OVERFLOW, token_limit=6000), 429)
    asking = record.stream(session, text("The summary."))
    assert len(asking.plan.request.messages[0].text) < 6000 * 3
    asking.end()
    reads(record, session, 1, 20_000)
    assert record.stream(session).attempt.purpose == "compaction"

    record.stop(session)
    lifecycle.resume(session.pk, "admin", model=OTHER_MODEL)
    assert record.stream(session).attempt.purpose == "reply"


@pytest.mark.parametrize("ending", [Ending.LENGTH, Ending.CONTEXT_FULL, Ending.CONTINUE])
def test_a_summary_that_was_cut_short_is_not_used_and_a_shorter_one_is_asked_for(record, ending):
    session = record.start()
    reads(record, session, 4, 9000)
    record.drop(session, failure=OVERFLOW)
    first = record.stream(session, text("The user wan"))
    first.end(ending)
    assert history.load(session, MODEL).summary is None

    second = record.stream(session, text("Whole."))
    assert second.attempt.purpose == "compaction"
    assert second.attempt.request_tokens < first.attempt.request_tokens
    second.end()
    assert "Whole." in history.load(session, MODEL).summary.text


def test_summaries_that_are_always_cut_short_end_the_turn(record):
    session = record.start()
    reads(record, session, 4, 9000)
    record.drop(session, failure=OVERFLOW)
    for _ in range(3):
        record.reply(session, text("The user wan"), ending=Ending.LENGTH)
    assert outcome(record, session) == ("failed", "limit")


def test_an_option_that_was_refused_is_left_out_from_then_on(record):
    session = record.start()
    reads(record, session, 1, 10)
    refusal = replace(REJECTED, refused_option="thinking")
    fail(record, session, refusal)
    record.reply(session, text("Done."))
    lifecycle.submit_prompt(session.pk, "More.", "admin")
    asking = record.stream(session)
    assert asking.plan.request.refused == {"thinking"}
    assert asking.plan.request.messages[1].origin

    asking.end(failure=refusal)
    assert outcome(record, session) == ("failed", "invalid_request")


def test_a_call_written_as_text_is_not_an_answer_and_the_model_is_told(record):
    session = record.start()
    written = record.reply(session, text(WRITTEN))
    assert "as text" in written.findings[0]
    asking = record.stream(session, text("Done."))
    assert "nothing was run" in asking.plan.request.messages[-1].text
    asking.end()
    assert (outcome(record, session), record.calls(session)) == (("completed", ""), [])


def test_a_model_that_only_ever_writes_its_calls_fails(record):
    session = record.start()
    for _ in range(3):
        record.reply(session, text(WRITTEN))
    assert outcome(record, session) == ("failed", "tool_input")


def test_a_written_call_is_no_substance_for_an_empty_reply(record):
    session = record.start()
    record.reply(session, text(WRITTEN))
    record.reply(session, text(" "))
    assert outcome(record, session) == ("failed", "empty")


@pytest.mark.parametrize("paths", ["ab", "abc", "aab"])
def test_a_short_cycle_with_equal_results_is_stopped(record, paths):
    session = record.start()
    for path in paths * 5:
        assert outcome(record, session)[1] == ""
        record.reply(session, call("read", path=path))
        record.run_tool(session, f"the text of {path}")
    assert outcome(record, session) == ("failed", "limit")
    assert f"same {len(paths)} calls" in record.turn(session).error_message


def test_a_cycle_whose_results_change_goes_on(record):
    session = record.start()
    for number, path in enumerate("ab" * 6):
        record.reply(session, call("read", path=path))
        record.run_tool(session, f"{number} tests left" if path == "a" else "the same")
    assert outcome(record, session) == ("running", "")


def test_equal_calls_within_one_reply_stop_after_the_fifth(record):
    session = record.start()
    record.reply(session, *[call("shell", command="make") for _ in range(20)])
    while record.turn(session).is_open and session.parts.filter(state="running").exists():
        record.run_tool(session)
    assert [c.state for c in record.calls(session)] == ["completed"] * 5 + ["not_run"] * 15
    assert outcome(record, session) == ("failed", "limit")


def test_one_denial_of_many_equal_calls_is_no_cycle(record):
    session = record.start(approvals="ask")
    record.reply(session, *[call("shell", command="make") for _ in range(8)])
    lifecycle.deny(record.calls(session)[0].pk, "admin")
    assert isinstance(record.advance(session), lifecycle.Ask)


def test_a_note_added_during_the_last_reply_earns_one_more_step(record):
    session = record.start()
    last = record.stream(session, text("Done."))
    lifecycle.add_note(session.pk, "Also the docs.", "ada")
    last.end()
    extra = record.stream(session, text("The docs too."))
    assert extra.plan.request.messages[-1].text == "Also the docs."
    extra.end()
    assert outcome(record, session) == ("completed", "")


def test_a_subagent_with_nothing_to_add_after_a_note_has_still_answered(record):
    root = record.start()
    record.reply(root, task("Count"))
    (child,) = record.children(root)
    last = record.stream(child, text("Forty-two."))
    lifecycle.add_note(child.pk, "No hurry.", "ada")
    last.end()
    record.reply(child)
    (result,) = record.calls(root)
    assert (result.state, "Forty-two." in result.output) == ("completed", True)


def test_a_cut_stream_costs_at_least_what_was_reported_and_the_budget_counts_the_rest(record):
    session = record.start(budget_usd=0.25)
    asking = record.stream(session, text("word" * 20_000))
    asking.end(failure=BROKEN, partial_usage=Usage(input=1000, output=1))
    session = record.fresh(session)
    assert (session.cost_usd, session.unpriced_attempts) == (pytest.approx(0.003015), 1)
    assert session.estimated_usd == pytest.approx(0.3, rel=0.01)

    lifecycle.resume(session.pk, "admin")
    record.advance(session)
    assert outcome(record, session) == ("failed", "limit")
    assert "estimate" in record.turn(session).error_message


def test_a_stream_that_was_stopped_is_estimated_too(record):
    session = record.start()
    record.stream(session, text("word" * 20_000))
    record.stop(session)
    session = record.fresh(session)
    assert (session.cost_usd, session.estimated_usd) == (None, pytest.approx(0.3, rel=0.05))


def test_a_refused_output_limit_is_no_overflow_whatever_its_kind(record):
    session = record.start()
    reads(record, session, 1, 10)
    fail(record, session, replace(OVERFLOW, refused_option="output_over_64000"))
    asking = record.stream(session)
    assert asking.attempt.purpose == "reply"
    assert 990_000 < asking.plan.request.tokens_left < 1_000_000


def test_a_call_written_inside_reasoning_is_no_answer_either(record):
    session = record.start()
    reads(record, session, 1, 10)
    record.reply(session, reasoning(f"Now the build.\n{WRITTEN}"))
    assert "nothing was run" in record.stream(session).plan.request.messages[-1].text


def test_an_overload_is_never_taken_for_an_overflow(record, window):
    window(None)
    session = record.start()
    reads(record, session, 3, 9000)
    overloaded = classify({"error": {"type": "overloaded_error", "message": "Overloaded"}})
    assert {fail(record, session, overloaded, 200) for _ in range(6)} == {"reply"}


def prompt_sizes(asking):
    return [len(message.text) for message in asking.plan.request.messages[:2]]


def test_a_long_prompt_that_was_rejected_is_shortened_only_if_that_helps(record, window):
    window(None)
    session = record.start("word " * 5000)
    fail(record, session, REJECTED)
    for cured in (False, True):
        lifecycle.submit_prompt(session.pk, "Again.", "admin")
        whole = record.stream(session)
        assert prompt_sizes(whole) == [25_000, 6]
        whole.end(failure=REJECTED, exchange=Exchange(status=400))
        shortened = record.stream(session, *[text("Done.")] * cured)
        assert prompt_sizes(shortened)[0] < 2100
        shortened.end(failure=None if cured else REJECTED, exchange=Exchange(status=400))
        assert outcome(record, session)[0] == ("completed" if cured else "failed")
    lifecycle.submit_prompt(session.pk, "More.", "admin")
    assert prompt_sizes(record.stream(session))[0] < 2100


def test_the_room_for_a_reply_is_not_narrowed_by_caution_or_by_a_rate_limit(record, window):
    window(32_768)
    session = record.start("word " * 19_400)
    assert record.stream(session).plan.request.tokens_left > 7000

    window(1_000_000)
    session = record.start()
    reads(record, session, 2, 9000)
    fail(record, session, replace(OVERFLOW, token_limit=30_000), 429)
    record.reply(session, text("The summary."))
    assert record.stream(session).plan.request.tokens_left > 900_000
