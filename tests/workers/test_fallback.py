import pytest
from msgspec.structs import replace

from sessions_app import actions
from sessions_app.config.schema import Provider
from sessions_app.models import Session
from sessions_app.timeline import SessionView
from sessions_app.values import Failure
from sessions_app.vocabulary import ErrorKind
from tests.profiles.conftest import rig
from tests.support.record import MODEL, OTHER_MODEL, RATE_LIMITED, UNAUTHORIZED, call, text
from workers.lab import reply

__all__ = ["rig"]


@pytest.fixture
def session(record):
    return record.start(fallback_models=[OTHER_MODEL])


def asked(session):
    return list(session.attempts.order_by("position").values_list("model", "fallback_for"))


def next_up(record, session):
    turn = record.turn(session)
    wait = turn.wake_at and round((turn.wake_at - turn.progress_at).total_seconds(), -1)
    return turn.state, turn.model, wait


@pytest.mark.parametrize("failure", [RATE_LIMITED, UNAUTHORIZED])
def test_the_next_model_is_asked_at_once_and_keeps_the_turn(record, session, failure):
    record.drop(session, failure=failure)
    assert next_up(record, session) == ("running", OTHER_MODEL, None)
    record.reply(session, call("read", path="a"))
    record.run_tool(session)
    record.reply(session, text("Done."))
    assert record.fresh(session).cost_usd == pytest.approx(2 * (1000 * 1 + 100 * 5) / 1e6)

    actions.submit_prompt(session.pk, "More.", "admin")
    record.reply(session, text("Done."))
    assert asked(session) == [(MODEL, ""), (OTHER_MODEL, MODEL), (OTHER_MODEL, MODEL), (MODEL, "")]


def test_nothing_falls_back_after_output_or_a_block(record, session):
    record.drop(session, text("Half"))
    assert next_up(record, session) == ("interrupted", MODEL, None)
    actions.resume(session.pk, "admin")
    record.drop(session, failure=Failure(ErrorKind.SAFETY))
    assert next_up(record, session) == ("failed", MODEL, None)


def test_a_broken_fallback_does_not_cost_the_first_model_its_retries(record, session):
    record.drop(session, failure=RATE_LIMITED)
    record.drop(session, failure=UNAUTHORIZED)
    assert next_up(record, session) == ("waiting", MODEL, 30)
    record.drop(session, failure=RATE_LIMITED)
    assert next_up(record, session) == ("waiting", MODEL, 30)


@pytest.mark.parametrize(("seconds", "expected"), [(10, (OTHER_MODEL, 10)), (60, (MODEL, 30))])
def test_when_all_are_busy_the_one_that_is_ready_first_is_asked(record, session, seconds, expected):
    record.drop(session, failure=RATE_LIMITED)
    record.drop(session, failure=replace(RATE_LIMITED, retry_after=seconds))
    assert next_up(record, session) == ("waiting", *expected)


def test_each_model_has_its_attempts_and_then_the_turn_fails(record, session, configure):
    configure(max_attempts=2)
    for _ in range(4):
        record.drop(session, failure=RATE_LIMITED)
    assert [model for model, _ in asked(session)] == [MODEL, OTHER_MODEL] * 2
    assert record.turn(session).state == "failed"


def test_a_variant_stays_with_its_provider_and_a_lost_provider_is_passed_over(record, configure):
    configure(providers={"first": Provider(protocol="openai-chat", variants={"deep": {}})})
    session = record.start(model="first/model", variant="deep")
    Session.objects.filter(pk=session.pk).update(fallback_models=["gone/model", MODEL])
    for failure in (RATE_LIMITED, UNAUTHORIZED, UNAUTHORIZED):
        record.drop(session, failure=failure)
    attempts = session.attempts.order_by("position").values_list("model", "variant")
    assert list(attempts) == [("first/model", "deep"), (MODEL, ""), ("first/model", "deep")]


@pytest.mark.parametrize("gone", [{"model": "gone/model"}, {"variant": "gone"}], ids=str)
def test_a_model_that_has_left_the_settings_is_a_failed_attempt_and_the_next_is_asked(rig, gone):
    second = "gemini/simulated"
    script = rig.lab.steps("Go.", reply("Done."))
    session = rig.start(fallback_models=[second])
    session.turns.update(**gone)
    Session.objects.filter(pk=session.pk).update(**gone)
    rig.finish(session)
    lost, answered = session.attempts.order_by("position")
    assert (lost.state, "gone" in lost.error_message) == ("failed", True)
    assert (answered.state, answered.model, answered.fallback_for) == (
        "completed",
        second,
        lost.model,
    )
    assert len(script.requests) == 1


def test_a_budget_warns_of_a_fallback_that_it_cannot_limit(record, configure):
    configure(providers={"local": Provider(protocol="openai-chat")})
    session = record.start(budget_usd=5, fallback_models=[OTHER_MODEL, "local/unpriced"])
    assert SessionView.of(session).warnings == [
        "No price is known for local/unpriced, so the budget cannot limit it."
    ]
