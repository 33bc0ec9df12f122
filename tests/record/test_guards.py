from sessions_app import lifecycle, timeline
from sessions_app.vocabulary import Ending, NotRun
from tests.support.record import call, cut_call, task, text


def outcome(record, session):
    turn = record.turn(session)
    return turn.state, turn.error_kind


def test_the_budget_covers_the_tree_and_can_be_raised(record):
    root = record.start(budget_usd=0.008)
    record.reply(root, task("A"))
    (child,) = record.children(root)
    record.reply(child, call("read", path="a"))
    record.run_tool(child)
    assert outcome(record, child) == ("failed", "limit")
    record.advance(root)
    assert outcome(record, root) == ("failed", "limit")
    assert timeline.resume_preview(record.fresh(root)).budget_spent

    lifecycle.update_session(root.pk, "admin", budget_usd=1)
    lifecycle.resume(root.pk, "admin")
    record.reply(root, text("Done."))
    assert outcome(record, root) == ("completed", "")


def test_a_budget_on_a_model_with_no_price_says_so(record):
    session = record.start(model="test/unlisted", budget_usd=1)
    record.reply(session, text("Done."))
    view = timeline.SessionView.of(record.fresh(session))
    assert (view.cost_usd, view.unpriced_attempts) == (None, 1)
    assert "No price is known" in view.warnings[0]


def test_max_steps_ends_the_turn_and_a_resume_counts_afresh(record, configure):
    configure(max_steps=2)
    session = record.start()
    for path in "ab":
        record.reply(session, call("read", path=path))
        record.run_tool(session)
    assert outcome(record, session) == ("failed", "limit")
    lifecycle.resume(session.pk, "admin")
    assert isinstance(record.advance(session), lifecycle.Ask)


def test_five_like_calls_with_like_results_end_the_turn(record):
    session = record.start()
    for result in ["one", "two", "same", "same", "same", "same", "same"]:
        assert outcome(record, session)[1] == ""
        record.reply(session, call("shell", command="make"))
        record.run_tool(session, result)
    assert outcome(record, session) == ("failed", "limit")


def test_the_third_step_in_a_row_with_bad_arguments_fails_the_turn(record):
    session = record.start()
    bad = cut_call("shell", reason=NotRun.MALFORMED)
    record.reply(session, bad)
    record.reply(session, call("read", path="a"))
    record.run_tool(session)
    for _ in range(3):
        record.reply(session, bad)
    assert outcome(record, session) == ("failed", "tool_input")


def test_a_model_that_keeps_pausing_gets_three_more_steps(record):
    session = record.start()
    for _ in range(4):
        record.reply(session, text("Wait."), ending=Ending.CONTINUE)
    assert outcome(record, session) == ("failed", "limit")


def test_five_malformed_calls_in_one_step_are_not_a_loop(record):
    session = record.start()
    record.reply(session, *[cut_call("shell", reason=NotRun.MALFORMED) for _ in range(5)])
    assert outcome(record, session) == ("running", "")
