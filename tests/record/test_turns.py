import pytest
from django.db import IntegrityError, transaction
from django.utils import timezone

from sessions_app import lifecycle, timeline, transitions
from sessions_app.lifecycle import Outcome, Verdict
from sessions_app.models import Attempt, Part, Session, Turn
from sessions_app.refusals import Conflict, Invalid, TooLarge
from sessions_app.vocabulary import AttemptState
from tests.support.record import (
    DROPPED,
    MODEL,
    OTHER_MODEL,
    RATE_LIMITED,
    UNAUTHORIZED,
    call,
    cut_call,
    text,
)


def test_a_turn_runs_its_calls_in_order_and_completes(record):
    session = record.start()
    record.reply(session, call("shell", command="a"), call("shell", command="b"))
    assert [c.state for c in record.calls(session)] == ["running", "pending"]
    record.run_tool(session, "no", ok=False, exit_code=2)
    record.run_tool(session)
    record.reply(session, text("Done."))
    assert [c.state for c in record.calls(session)] == ["failed", "completed"]
    session = record.fresh(session)
    assert (session.status, session.attention, session.usage["input"]) == ("completed", [], 2000)
    assert session.cost_usd == pytest.approx(0.009)


def test_later_prompts_queue_and_run_one_at_a_time(record):
    session = record.start()
    second = lifecycle.submit_prompt(session.pk, "Next.", "admin")
    assert lifecycle.claim(second.pk, record.worker.pk) is None
    record.reply(session, text("One."))
    assert record.turn(session).pk == second.pk


def test_a_turn_is_claimed_once(record):
    turn = record.turn(record.start())
    assert lifecycle.claim(turn.pk, record.worker.pk)
    assert lifecycle.claim(turn.pk, record.worker.pk) is None


def test_a_turn_in_its_backoff_cannot_be_claimed_early(record):
    session = record.start()
    record.drop(session, failure=RATE_LIMITED)
    turn = record.turn(session)
    assert (turn.state, turn.waiting_for, turn.lease_expires_at) == ("waiting", "retry", None)
    assert lifecycle.claim(turn.pk, record.worker.pk) is None


def test_a_drop_after_output_leaves_even_a_whole_call_not_run(record):
    session = record.start()
    record.drop(session, call("shell", command="make"), cut_call("shell"))
    assert [(c.state, c.reason) for c in record.calls(session)] == [
        ("not_run", "stream_dropped")
    ] * 2
    assert record.fresh(session).attention == ["interrupted"]


def test_the_record_refuses_a_retry_after_output_whatever_the_gate_says(record):
    session = record.start()
    streaming = record.stream(session, text("Half"))
    verdict = Verdict(AttemptState.FAILED, Verdict.Then.RETRY, failure=DROPPED, delay=1)
    with pytest.raises(transitions.IllegalTransition):
        lifecycle.end_attempt(streaming.lease, streaming.attempt.pk, Outcome(), verdict)
    assert Attempt.objects.get().state == "streaming"


@pytest.mark.parametrize("release", ["resume", "dismiss", "prompt"])
def test_prompts_behind_a_cut_turn_are_held_until_a_person_acts(record, release):
    session = record.start()
    held = lifecycle.submit_prompt(session.pk, "Next.", "admin")
    record.drop(session, text("Half"))
    assert timeline.read(session).turns[-1].held
    assert record.fresh(session).status == "interrupted"
    if release == "resume":
        lifecycle.resume(session.pk, "admin")
        record.reply(session, text("Whole."))
    elif release == "dismiss":
        lifecycle.dismiss(session.pk, "admin")
    else:
        lifecycle.submit_prompt(session.pk, "Third.", "admin")
    assert record.turn(session).pk == held.pk
    assert record.fresh(session).attention == []


def test_resume_happens_once_and_folds_the_cut_attempt(record):
    session = record.start()
    record.drop(session, text("Half"))
    resumed = lifecycle.resume(session.pk, "ada", model=OTHER_MODEL)
    with pytest.raises(Conflict):
        lifecycle.resume(session.pk, "bob")
    assert (resumed.model, resumed.created_by) == (OTHER_MODEL, "ada")
    assert timeline.read(session).turns[0].attempts[0].superseded


def test_a_stale_resume_button_does_not_resume_a_later_failure(record):
    session = record.start()
    record.drop(session, text("Half"))
    seen = timeline.resume_preview(record.fresh(session))
    lifecycle.resume(session.pk, "ada", turn_id=seen.turn_id)
    record.drop(session, failure=UNAUTHORIZED)
    with pytest.raises(Conflict):
        lifecycle.resume(session.pk, "bob", turn_id=seen.turn_id)


def test_a_completed_turn_cannot_be_resumed(record):
    session = record.start()
    record.reply(session, text("Done."))
    with pytest.raises(Conflict):
        lifecycle.resume(session.pk, "admin")


def test_stop_cancels_the_queue_and_keeps_its_text(record):
    session = record.start()
    lifecycle.submit_prompt(session.pk, "Later.", "admin")
    record.stream(session, text("So far"), cut_call("shell"))
    record.stop(session, "ada")
    first, second = timeline.read(session).turns
    assert (first.state, first.stopped_by, second.state, second.prompt) == (
        "cancelled",
        "ada",
        "cancelled",
        "Later.",
    )
    said, tool = first.attempts[0].parts
    assert (said.text, tool.state, tool.reason) == ("So far", "not_run", "cancelled")


def test_stop_marks_a_started_call_interrupted_and_the_next_not_run(record):
    session = record.start()
    record.reply(session, call("shell", command="a"), call("shell", command="b"))
    record.stop(session)
    assert [c.state for c in record.calls(session)] == ["interrupted", "not_run"]


@pytest.mark.parametrize("model", [Turn, Attempt, Part])
def test_the_database_itself_keeps_a_settled_state(record, model):
    session = record.start()
    record.reply(session, call("shell", command="a"))
    record.run_tool(session)
    record.drop(session, failure=UNAUTHORIZED)
    with pytest.raises(IntegrityError), transaction.atomic():
        model.objects.update(ended_at=timezone.now())


@pytest.mark.parametrize(
    "fields",
    [
        {"state": "completed"},
        {"state": "failed", "ended_at": timezone.now()},
        {"state": "running"},
        {"state": "waiting"},
        {"state": "odd"},
    ],
)
def test_the_database_itself_refuses_a_turn_of_the_wrong_shape(record, fields):
    record.start()
    with pytest.raises(IntegrityError), transaction.atomic():
        Turn.objects.update(**fields)


@pytest.mark.parametrize(
    ("options", "refusal", "cause"),
    [
        ({"model": "tset/model"}, Invalid, "Did you mean 'test'"),
        ({"model": "bare"}, Invalid, "provider/name"),
        ({"model": "test/a\x00"}, Invalid, "provider/name"),
        ({"variant": "deep"}, Invalid, "no variant"),
        ({"prompt": " \n"}, Invalid, "blank"),
        ({"prompt": "é" * 600_000}, TooLarge, "1 MiB"),
        ({"workspace": "/"}, Invalid, "workspace_roots"),
        ({"workspace": "relative"}, Invalid, "absolute"),
        ({"approvals": "maybe"}, Invalid, "ask, auto"),
        ({"budget_usd": float("nan")}, Invalid, "above zero"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_names_its_cause_and_stores_nothing(record, options, refusal, cause):
    with pytest.raises(refusal, match=cause):
        record.start(**options)
    assert not Session.objects.exists()


def test_nul_and_lone_surrogates_are_stored_safely(record):
    session = record.start("a\x00b\ud83d", title="t\x00")
    record.reply(session, call("shell", command="echo \x00"))
    record.run_tool(session, "d\x00\udcff")
    assert record.turn(session).prompt == "a\ufffdb\ufffd"
    assert record.calls(session)[0].input == {"command": "echo \x00"}
    assert record.calls(session)[0].output == "d\ufffd\ufffd"


def test_an_idempotency_key_makes_one_session_per_actor_and_request(record):
    first = record.start(idempotency_key="k")
    assert record.start(idempotency_key="k").pk == first.pk
    assert record.start(idempotency_key="k", actor="bob").pk != first.pk
    with pytest.raises(Conflict):
        record.start("Something else.", idempotency_key="k", model=MODEL)


def test_a_long_timeline_reads_in_stretches_that_add_up_to_the_whole(record):
    session = record.start()
    for number in range(3):
        record.drop(session, failure=RATE_LIMITED)
        record.reply(session, call("read", path=str(number)))
        record.run_tool(session)
        record.reply(session, text("Done."))
        lifecycle.submit_prompt(session.pk, f"Again {number}.", "admin")
    whole = [attempt for turn in timeline.read(session).turns for attempt in turn.attempts]
    for limit in (1, 2, 4):
        pieces, stretch = [], timeline.read(session, limit=limit)
        assert stretch.turns[-1].prompt == "Again 2."
        while True:
            pieces[:0] = [attempt for turn in stretch.turns for attempt in turn.attempts]
            if stretch.earlier is None:
                break
            stretch = timeline.read(session, limit=limit, before=stretch.earlier)
        assert pieces == whole


def test_the_timeline_claims_no_words_for_a_call_that_the_model_never_hears_of(record):
    session = record.start()
    record.drop(session, call("shell", command="make"))
    assert timeline.read(session).turns[0].attempts[0].parts[0].told is None


def test_stop_and_dismiss_say_whether_they_changed_anything(record):
    session = record.start()
    assert not lifecycle.dismiss(session.pk, "admin")
    assert [lifecycle.stop(session.pk, "admin") for _ in range(2)] == [True, False]
    lifecycle.submit_prompt(session.pk, "Again.", "admin")
    record.drop(session, text("Half"))
    assert [lifecycle.dismiss(session.pk, "admin") for _ in range(2)] == [True, False]
