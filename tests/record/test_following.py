import pytest

from sessions_app import actions, sweeper
from sessions_app.models import Session
from tests.api.caller import Caller
from tests.pages.visitor import Visitor
from tests.support.record import text


@pytest.fixture
def pair(record):
    first = record.start("Add the column")
    return first, record.start("Use the column", after=str(first.pk))


def after_a_sweep(record, session):
    sweeper.Rounds().sweep()
    turn = record.turn(session)
    return turn.state, turn.waiting_for


def test_it_waits_through_a_failure_until_the_first_has_completed(record, pair):
    first, second = pair
    record.drop(first, text("Half"))
    assert after_a_sweep(record, second) == ("waiting", "session")
    assert record.turn(second).wake_at is None

    actions.resume(first.pk, "admin")
    record.reply(first, text("Done."))

    assert after_a_sweep(record, second) == ("queued", "")
    assert record.turn(record.start(after=str(first.pk))).state == "queued"


def test_the_first_prompt_of_an_idle_session_waits_too(record):
    second = record.start(None, after=str(record.start().pk))
    actions.submit_prompt(second.pk, "One.", "admin")
    actions.submit_prompt(second.pk, "Two.", "admin")
    assert after_a_sweep(record, second) == ("waiting", "session")
    assert record.turn(second).prompt == "One."


def test_a_person_can_release_it_once(record, pair):
    _, second = pair
    path = f"/sessions/{second.pk}/release"
    assert Caller.with_role("viewer").post(path).status_code == 403
    operator = Caller.with_role("operator")
    assert operator.post(path).json()["status"] == "queued"
    assert operator.post(path).status_code == 409


def test_once_cancelled_it_never_starts(record, pair):
    first, second = pair
    record.stop(second)
    record.reply(first, text("Done."))
    assert after_a_sweep(record, second) == ("cancelled", "")


def test_its_page_says_what_it_waits_for(record, pair):
    first, second = pair
    operator = Visitor("operator")
    verdict = operator.get(second).one(id="verdict")
    assert verdict.one("a", href=first.get_absolute_url()).text == "Add the column"
    assert {"Start now", "Cancel"} <= set(verdict.buttons)

    Session.objects.filter(pk=first.pk).delete()
    assert "was deleted" in operator.get(second).one(id="verdict").text
    operator.press(f"/sessions/{second.pk}/release/")
    assert record.turn(second).state == "queued"
