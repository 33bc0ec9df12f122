"""A prompt switches the model when its turn comes. One that names none follows the session."""

from importlib import import_module

from django.apps import apps

from sessions_app import actions
from sessions_app.config.schema import Provider
from sessions_app.models import Session, Turn
from tests.support.record import MODEL, OTHER_MODEL, text


def test_a_queued_prompts_model_does_not_reach_back_to_the_running_turn(record):
    session = record.start()
    actions.submit_prompt(session.pk, "Then this.", "ada", OTHER_MODEL)
    follower = actions.submit_prompt(session.pk, "And this.", "ada")
    record.drop(session, text("Hm"))

    assert actions.resume(session.pk, "ada").model == MODEL

    asked = [record.reply(session, text("Done.")).model for _ in range(3)]
    assert asked == [MODEL, OTHER_MODEL, OTHER_MODEL]
    assert follower.model == record.fresh(session).model == OTHER_MODEL


def test_held_prompts_leave_a_dead_provider_with_the_session(record, configure):
    configure(providers={"old": Provider(protocol="openai-chat", variants={"deep": {}})})
    session = record.start(model="old/model")
    held = [
        actions.submit_prompt(session.pk, "Then this.", "ada"),
        actions.submit_prompt(session.pk, "Think.", "ada", variant="deep"),
    ]
    record.drop(session, text("Hm"))

    actions.resume(session.pk, "ada", MODEL)

    assert {session.turns.get(pk=turn.pk).model for turn in held} == {MODEL}
    asked = [record.reply(session, text("Done.")) for _ in range(3)]
    assert {(attempt.model, attempt.variant) for attempt in asked} == {(MODEL, "")}


def test_a_new_prompt_with_a_model_takes_the_held_ones_with_it(record):
    session = record.start()
    actions.submit_prompt(session.pk, "Then this.", "ada")
    record.drop(session, text("Hm"))

    actions.submit_prompt(session.pk, "Use the other.", "ada", OTHER_MODEL)

    assert (record.turn(session).prompt, record.turn(session).model) == ("Then this.", OTHER_MODEL)


def test_a_switch_that_an_earlier_release_made_too_soon_is_put_off(record):
    session = record.start()
    actions.submit_prompt(session.pk, "Then this.", "ada", OTHER_MODEL)
    Turn.objects.update(model_choice={})
    Session.objects.update(model=OTHER_MODEL)

    migration = import_module("sessions_app.migrations.0007_model_choices_and_holding")
    migration.postpone_switches(apps, None)

    assert record.fresh(session).model == MODEL
    assert [record.reply(session, text("Done.")).model for _ in range(2)] == [MODEL, OTHER_MODEL]
