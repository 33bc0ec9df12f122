"""No tree and no busy worker keeps other sessions, or people, waiting."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import timedelta
from uuid import UUID

import pytest
from django.db import connection
from django.utils import timezone

from sessions_app import lifecycle, sweeper, tasks
from sessions_app.ids import new_id
from sessions_app.models import Note, Turn, Worker
from tests.support.record import task, text
from tests.support.waiting import PATIENCE_SECONDS, wait_until
from workers.database import Database
from workers.engine import Engine
from workers.lab import Lab, gate, reply
from workers.shares import CROWD, Slots

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture
def database(record):
    with closing(Database(record.worker.pk)) as running:
        yield running


@pytest.fixture
def rung(monkeypatch):
    """The turns that a worker was asked for, in place of Celery's queue."""
    turn_ids = []
    monkeypatch.setattr(tasks, "enqueue", lambda turn_id, delay=0: turn_ids.append(turn_id))
    return turn_ids


def family(record, size, **options):
    root = record.start(**options)
    record.reply(root, *[task(f"Part {number}", "A share.") for number in range(size)])
    return root, record.children(root)


def test_one_tree_leaves_a_slot_free_and_its_other_turns_follow_by_themselves(
    record, configure, rung
):
    with Lab() as lab, closing(Engine(slots=4)) as engine, ThreadPoolExecutor(4) as slots:
        configure(providers={"lab": lab.provider()})
        lab.script("A share.", reply(gate("shares"), "Done."))
        root, children = family(record, 10, model="lab/simulated")
        small = record.start("Small.", model="lab/simulated")

        def deliver():
            while rung:
                slots.submit(lambda turn_id: engine.run_turn(turn_id).result(), rung.pop(0))

        try:
            deliver()
            wait_until(lambda: record.fresh(small).state == "completed", timeout=10)
            assert root.children.filter(state="completed").count() == 0
        finally:
            lab.release("shares")
        wait_until(lambda: deliver() or record.fresh(root).state == "completed")
    assert {record.fresh(child).state for child in children} == {"completed"}


def test_a_crowded_trees_writes_take_turns_with_the_others(database):
    done, hold = [], threading.Event()
    database.submit(lambda: hold.wait(PATIENCE_SECONDS))
    crowd = [database.in_lane("tree").submit(lambda: done.append("crowd")) for _ in range(100)]
    database.submit(lambda: done.append("small"))
    hold.set()
    crowd[-1].result(PATIENCE_SECONDS)
    assert done.index("small") <= 1


def test_a_persons_write_goes_ahead_of_a_workers_backlog(record, database):
    if connection.vendor != "sqlite":
        pytest.skip("PostgreSQL has no single write lock")
    session = record.start()
    person_wrote, backlog = threading.Event(), []

    def busy():
        person_wrote.wait(0.01)
        if not person_wrote.is_set() and len(backlog) < 1000:
            backlog.append(database.submit(busy))

    backlog.append(database.submit(busy))
    overtaken = []
    for _ in range(10):
        before = len(backlog)
        wait_until(lambda before=before: len(backlog) > before)
        before = len(backlog)
        Note.objects.create(session=session, text="Now.")
        overtaken.append(len(backlog) - before)
    person_wrote.set()
    assert sorted(overtaken)[7] <= 2


def test_the_sweeper_rings_for_each_tree_in_turn(record, rung):
    family(record, 16)
    small = record.start()
    long_ago = timezone.now() - timedelta(minutes=1)
    Turn.objects.exclude(wake_at=None).update(wake_at=long_ago - timedelta(minutes=1))
    small.turns.update(wake_at=long_ago)
    Worker.objects.update(slots=64)
    rung.clear()
    sweeper.Rounds().sweep()
    assert len(rung) == 8 + 1
    assert record.turn(small).pk in rung[:2]


def test_the_sweeper_rings_for_more_of_a_queue_only_while_it_stands_still(
    record, rung, monkeypatch
):
    monkeypatch.setattr(sweeper, "RING_AGAIN_AFTER", timedelta(0))
    monkeypatch.setattr(sweeper, "MOST_RUNG_AT_FIRST", 2)
    turns = [record.turn(record.start()).pk for _ in range(9)]
    for place, pk in enumerate(turns):
        Turn.objects.filter(pk=pk).update(wake_at=timezone.now() - timedelta(minutes=20 - place))
    worker = Worker.objects.create(name="w", slots=64)
    rounds = sweeper.Rounds()

    def sweep():
        rung.clear()
        rounds.sweep()
        return [turns.index(pk) for pk in rung]

    assert sweep() == [0, 1]
    for pk in turns[:3]:
        lifecycle.claim(pk, worker.pk)
    assert sweep() == [3]
    assert sweep() == [3, 4, 5, 6]
    assert sweep() == [3, 4, 5, 6, 7, 8]


def test_a_tree_stops_growing_at_its_limit_and_the_model_is_told(record, configure):
    configure(max_tree_sessions=4)
    root, children = family(record, 5)
    assert len(children) == 3
    for child in children:
        record.reply(child, text("Done."))
    refused = record.calls(root)[-1]
    assert (refused.state, refused.summary) == ("not_run", "a tree holds at most 4 sessions")


def test_a_turn_that_is_asked_for_again_while_it_waits_is_claimed_by_one_write(record, monkeypatch):
    session, hold, claims = record.start(), threading.Event(), []
    turn_id = record.turn(session).pk
    monkeypatch.setattr("workers.engine.claim_in_tree", lambda *ids: claims.append(ids))
    with closing(Engine(slots=8)) as engine:
        engine.database.in_lane(None, session.pk).submit(lambda: hold.wait(PATIENCE_SECONDS))
        asked = [engine.run_turn(turn_id) for _ in range(3)]
        try:
            wait_until(lambda: sum(each.done() for each in asked) == 2, timeout=10)
        finally:
            hold.set()
        wait_until(lambda: all(each.done() for each in asked))
    assert len(claims) == 1


def test_a_crowded_tree_keeps_its_own_lane_until_it_has_no_turn_left():
    slots, root = Slots(100), new_id()
    for _ in range(CROWD + 1):
        assert slots.lane_of(root) is None
        slots.take(root, new_id())
    for _ in range(CROWD + 1):
        assert slots.lane_of(root) == root
        slots.release(root)
    assert slots.lane_of(root) is None


def test_on_postgresql_a_write_that_waits_holds_up_only_the_trees_of_its_writer(database):
    if connection.vendor == "sqlite":
        pytest.skip("SQLite has one write lock")
    hold = threading.Event()
    first, second = (database.in_lane(None, UUID(int=number)) for number in (0, 1))
    held = first.submit(lambda: hold.wait(PATIENCE_SECONDS))
    behind = first.submit(hold.is_set)
    second.submit(hold.set).result(PATIENCE_SECONDS)
    assert held.result(PATIENCE_SECONDS)
    assert behind.result(PATIENCE_SECONDS)
