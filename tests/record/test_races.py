"""Real threads and real commits. CI runs these on SQLite and on PostgreSQL."""

from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest
from django.db import connection

from dashboard.access.roles import Role
from sessions_app import lifecycle
from sessions_app.lifecycle import delivery
from sessions_app.models import Delivery, Session
from sessions_app.refusals import Conflict
from tests.api.caller import Caller
from tests.support.record import call, task, text

pytestmark = pytest.mark.django_db(transaction=True)
ROUNDS = range(5)


def together(*actions):
    """Each action's result, or None where it was refused."""
    barrier = Barrier(len(actions))

    def run(action):
        barrier.wait()
        try:
            return action()
        except (Conflict, lifecycle.LeaseLost, lifecycle.StopRequested):
            return None
        finally:
            connection.close()

    with ThreadPoolExecutor(len(actions)) as pool:
        return list(pool.map(run, actions))


def dropped_child(record):
    root = record.start()
    record.reply(root, task("Survey"))
    (child,) = record.children(root)
    record.drop(child, text("Half"))
    return root, child


def test_of_many_operators_one_restarts(record):
    _, child = dropped_child(record)
    results = together(*[lambda: lifecycle.resume(child.pk, "ada")] * 4)
    assert (sum(map(bool, results)), child.turns.count()) == (1, 2)


def test_of_many_workers_one_claims(record):
    turn = record.turn(record.start())
    assert sum(map(bool, together(*[lambda: lifecycle.claim(turn.pk, record.worker.pk)] * 4))) == 1


def test_of_approve_and_deny_one_wins(record):
    session = record.start(approvals="ask")
    record.reply(session, call("shell", command="make"))
    pk = record.calls(session)[0].pk
    approved, denied = together(
        lambda: lifecycle.approve(pk, "ada"), lambda: lifecycle.deny(pk, "bob")
    )
    assert bool(approved) != bool(denied)


def test_one_idempotency_key_makes_one_session(record):
    sessions = together(*[lambda: record.start(idempotency_key="k")] * 4)
    assert len({session.pk for session in sessions}) == Session.objects.count() == 1


def test_one_idempotency_key_makes_one_turn(record):
    session, api = record.start(), Caller.with_role(Role.OPERATOR)
    path, key = f"/sessions/{session.pk}/turns", {"Idempotency-Key": "k"}
    answers = together(*[lambda: api.post(path, {"prompt": "More."}, **key).json()["id"]] * 4)
    assert (len(set(answers)), session.turns.count()) == (1, 2)


@pytest.mark.parametrize("_", ROUNDS)
def test_an_operator_racing_the_parents_model_starts_the_child_once(record, _):
    root, child = dropped_child(record)
    record.stream(root, task("Again", resume=str(child.pk))).end()
    lease = record.lease(root)
    together(lambda: lifecycle.advance(lease), lambda: lifecycle.resume(child.pk, "ada"))
    record.reply(child, text("Whole."))
    assert (child.turns.count(), Delivery.objects.filter(child_turn__session=child).count()) == (
        2,
        1,
    )
    assert (record.calls(root)[1].state, root.turns.count()) == ("completed", 1)


@pytest.mark.parametrize("_", ROUNDS)
def test_children_that_end_together_wake_their_parent_once(record, _):
    root = record.start()
    record.reply(root, task("A"), task("B"), task("C"))
    together(*[record.stream(child, text("Done.")).end for child in record.children(root)])
    assert root.events.filter(type="turn.queued").count() == 1
    assert [c.state for c in record.calls(root)] == ["completed"] * 3


@pytest.mark.parametrize("_", ROUNDS)
def test_stop_racing_a_childs_end_leaves_nothing_open(record, _):
    root = record.start()
    record.reply(root, task("A"))
    (child,) = record.children(root)
    together(record.stream(child, text("Done.")).end, lambda: record.stop(root))
    assert record.turn(root).state == "cancelled"
    expected = {"completed": "completed", "cancelled": "dropped"}[record.turn(child).state]
    assert record.calls(root)[0].state == expected


def test_a_crash_before_the_parent_wakes_takes_the_childs_end_back_with_it(record, monkeypatch):
    root = record.start()
    record.reply(root, task("A"))
    (child,) = record.children(root)
    ending = record.stream(child, text("Done."))
    with monkeypatch.context() as patch:
        patch.setattr(delivery.queueing, "wake", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            ending.end()
    assert (record.turn(child).state, Delivery.objects.count()) == ("running", 0)
    record.lose_worker(child)
    assert (record.calls(root)[0].state, record.turn(root).state) == ("dropped", "queued")
