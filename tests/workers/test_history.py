import pytest

from sessions_app import lifecycle
from sessions_app.config.schema import Provider
from sessions_app.values import Failure, Usage
from sessions_app.vocabulary import Ending, ErrorKind
from tests.support.record import MODEL, OTHER_MODEL, RATE_LIMITED, call, cut_call, task, text
from workers import history
from workers.providers.request import AssistantMessage, SystemNote, UserMessage

OVERFLOW = Failure(ErrorKind.CONTEXT_OVERFLOW)


def words(messages):
    return [
        [getattr(part, "text", None) or part.result for part in message.parts]
        if isinstance(message, AssistantMessage)
        else message.text
        for message in messages
    ]


def test_a_cut_attempt_is_not_sent_again_and_a_bare_resume_adds_nothing(record):
    session = record.start("Build.")
    record.reply(session, text("First."), call("shell", command="make"))
    record.run_tool(session, "built")
    record.drop(session, text("Cut"), cut_call("shell"))
    lifecycle.resume(session.pk, "admin")
    assert words(history.load(session, MODEL).messages()) == ["Build.", ["First.", "built"]]


def test_a_resume_gives_a_cue_where_the_model_had_the_last_word(record):
    session = record.start()
    record.reply(session, text("Well"), ending=Ending.SAFETY)
    lifecycle.resume(session.pk, "admin")
    assert isinstance(history.load(session, MODEL).messages()[-1], UserMessage)


def test_prompts_in_the_queue_or_withdrawn_from_it_are_not_sent(record):
    session = record.start("First.")
    record.lease(session)
    lifecycle.submit_prompt(session.pk, "Withdrawn.", "admin")
    record.stop(session)
    lifecycle.submit_prompt(session.pk, "Second.", "admin")
    lifecycle.submit_prompt(session.pk, "Queued.", "admin")
    assert words(history.load(session, MODEL).messages()) == ["First.", "Second."]


def test_a_note_is_sent_at_the_next_step_and_keeps_its_place(record):
    session = record.start("Build.")
    record.reply(session, call("shell", command="make"))
    lifecycle.add_note(session.pk, "Skip the docs.", "ada")
    record.run_tool(session, "built")
    record.drop(session, failure=RATE_LIMITED)
    record.reply(session, text("Done."))
    messages = history.load(session, MODEL).messages()
    assert words(messages) == ["Build.", ["built"], "Skip the docs.", ["Done."]]
    assert isinstance(messages[2], SystemNote)


def steps(record, session, count, size):
    for number in range(count):
        record.reply(session, call("read", path=str(number)), usage=Usage(input=1))
        record.run_tool(session, f"file {number} " + "x" * size)


def test_a_full_context_is_compacted_and_the_recent_steps_lose_their_signatures(record, configure):
    session = record.start("The goal.")
    steps(record, session, 10, 1500)
    configure(providers={"test": Provider(protocol="openai-chat", context_window=5000)})
    asking = record.stream(session, text("The summary."))
    assert (asking.attempt.purpose, asking.plan.request.tools) == ("compaction", ())
    assert len(asking.plan.request.messages[0].text) < 5000 * 3
    asking.end()

    summary, *recent = record.stream(session).plan.request.messages
    assert all(part in summary.text for part in ("The summary.", "The goal."))
    assert recent[-1].parts[0].result.startswith("file 9")
    assert 0 < len(recent) < 10
    assert {message.origin for message in recent} == {""}


def test_an_overflow_compacts_once_and_then_fails(record):
    session = record.start()
    steps(record, session, 2, 3000)
    record.drop(session, failure=OVERFLOW)
    assert record.reply(session, text("The summary.")).purpose == "compaction"
    record.drop(session, failure=OVERFLOW)
    assert (record.turn(session).state, record.turn(session).error_kind) == (
        "failed",
        "context_overflow",
    )


def test_an_overflow_with_nothing_to_summarize_fails_at_once(record):
    session = record.start()
    record.drop(session, failure=OVERFLOW)
    assert record.turn(session).state == "failed"


def test_a_summary_request_that_overflows_is_cut_down(record):
    session = record.start()
    steps(record, session, 4, 20_000)
    record.drop(session, failure=OVERFLOW)
    sizes = []
    while record.turn(session).is_open:
        asking = record.stream(session)
        sizes.append(len(asking.plan.request.messages[0].text))
        asking.end(failure=OVERFLOW)
    assert len(sizes) == 3
    assert sizes[2] < sizes[1] < sizes[0]


@pytest.mark.parametrize("ending", [Ending.SAFETY, Ending.BAD_GENERATION])
def test_a_blocked_or_bad_summary_replaces_nothing(record, ending):
    session = record.start()
    steps(record, session, 2, 3000)
    record.drop(session, failure=OVERFLOW)
    assert record.reply(session, text("The us"), ending=ending).state == "failed"
    assert history.load(session, MODEL).summary is None


def test_the_summary_restates_the_latest_instruction_even_from_a_resume(record):
    root = record.start()
    record.reply(root, task("Tidy", "Delete the tables."))
    (child,) = record.children(root)
    record.drop(child, text("Half"))
    record.reply(root, task("Tidy", "Only list them.", resume=str(child.pk)))
    steps(record, child, 2, 3000)
    record.drop(child, failure=OVERFLOW)
    record.reply(child, text("The summary."))
    assert history.load(child, MODEL).summary.text.endswith("Only list them.")


def test_a_prompt_too_long_for_the_model_does_not_fail_the_prompts_after_it(record):
    session = record.start("x" * 200_000)
    record.drop(session, failure=OVERFLOW)
    lifecycle.resume(session.pk, "admin")
    assert len(history.load(session, MODEL).messages()[0].text) == 200_000
    record.drop(session, failure=OVERFLOW)

    lifecycle.submit_prompt(session.pk, "Never mind.", "admin")
    cut_down, latest = words(history.load(session, MODEL).messages())
    assert ("198,000 characters omitted" in cut_down, latest) == (True, "Never mind.")
    assert len(history.load(session, OTHER_MODEL).messages()[0].text) == 200_000


def test_after_a_rejected_request_earlier_signatures_are_not_sent_again(record):
    session = record.start()
    steps(record, session, 1, 10)
    assert history.load(session, MODEL).messages()[1].origin
    record.drop(session, failure=Failure(ErrorKind.INVALID_REQUEST))
    assert not history.load(session, MODEL).messages()[1].origin
