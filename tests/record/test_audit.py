"""Every check of the audit must catch a breach planted behind the lifecycle's back."""

from contextlib import contextmanager
from datetime import timedelta
from types import SimpleNamespace

import pytest
from django.core.management import CommandError, call_command
from django.db import transaction
from django.utils import timezone

from sessions_app import audit, lifecycle
from sessions_app.models import Attempt, Chunk, Delivery, Event, Part, Session, Turn, Worker
from sessions_app.models.snapshots import Snapshots
from tests.support import laws
from tests.support.record import call, cut_call, task, text

LONG_AGO = timezone.now() - timedelta(days=1)


@pytest.fixture
def world(record):
    done, cut, live, tool, parent, waiting = (record.start() for _ in range(6))
    record.reply(done, call("shell", command="make"))
    record.run_tool(done)
    record.reply(done, text("Done."))
    record.drop(cut, text("Half"), cut_call("shell"))
    record.stream(live, text("Going"))
    record.reply(tool, call("shell", command="make"))
    record.reply(parent, task("Good"), task("Bad"))
    good, bad = record.children(parent)
    record.reply(good, text("Result."))
    record.drop(bad, text("Half"))
    record.reply(waiting, task("Slow"))
    return SimpleNamespace(**locals())


@contextmanager
def planting(session):
    """The triggers pass over mirrors, which lets a settled row be spoiled."""
    rows = Session.objects.filter(root=session.root_id)
    rows.update(source="opencode")
    yield
    rows.update(source="native")


def spoil(session, model, where=None, **fields):
    with planting(session):
        assert model.objects.filter(session=session, **(where or {})).update(**fields)


def resend(w):
    first = Attempt.objects.get(session=w.cut)
    first.pk, first.position = None, first.position + 100
    first.save()


def repeat_event(session, kind):
    event = Event.objects.filter(session=session, type=kind).first()
    event.pk, event.seq = None, 1000
    event.save()


def spoil_resume(w):
    lifecycle.resume(w.cut.pk, "admin")
    spoil(w.cut, Turn, {"trigger": "resume"}, resumes=w.record.turn(w.done))


def strand(w):
    lifecycle.submit_prompt(w.live.pk, "Next.", "admin")
    Session.objects.filter(pk=w.live.pk).update(state="completed")


def with_files(w, **files):
    spoil(w.done, Part, TOOL, files=files)


def overdue(w):
    Worker.objects.update(started_at=LONG_AGO, heartbeat_at=timezone.now() + timedelta(hours=1))
    spoil(w.done, Part, TOOL, files={}, files_due=True, ended_at=LONG_AGO)


def totalled(w, **snapshots):
    Snapshots.objects.create(root=w.done, now="b" * 40, **snapshots)
    claim(w.done, files_changed=0)


def claim(session, **fields):
    Session.objects.filter(pk=session.pk).update(**fields)


def checked_earlier(w):
    spoil(w.done, Attempt, purpose="check")
    with_files(w, after="a" * 40)
    totalled(w)
    claim(w.done, check_state="passed")


FAILED = {"state": "failed", "ended_at": LONG_AGO, "error_kind": "auth", "error_message": "No."}
TOOL = {"type": "tool"}
BREACHES = {
    "is open in a settled turn": (1, lambda w: spoil(w.live, Turn, **FAILED)),
    "is open in an attempt that has ended": (1, lambda w: spoil(w.live, Attempt, **FAILED)),
    "has ended but keeps loose text": (
        1,
        lambda w: Chunk.objects.create(part=w.done.parts.first(), offset=0),
    ),
    "did not settle exactly once": (1, lambda w: repeat_event(w.done, "turn.settled")),
    "started although its attempt had not ended validly": (
        2,
        lambda w: spoil(w.tool, Attempt, **FAILED),
    ),
    "started without whole arguments": (2, lambda w: spoil(w.done, Part, arguments="")),
    "did not start exactly once": (2, lambda w: repeat_event(w.done, "tool.running")),
    "is said not to have run, but it started": (
        3,
        lambda w: spoil(w.done, Part, TOOL, state="not_run", reason="aborted", started_at=None),
    ),
    "is a task call marked interrupted": (
        3,
        lambda w: spoil(w.parent, Part, {"state": "dropped"}, state="interrupted"),
    ),
    "was sent again after it had output": (4, resend),
    "was cut, yet its turn is called complete": (
        4,
        lambda w: spoil(w.cut, Turn, state="completed"),
    ),
    "resumes a turn that was not cut": (5, spoil_resume),
    "completed without substance": (6, lambda w: spoil(w.good, Part, text=" \n")),
    "is running long after its lease ran out": (
        7,
        lambda w: spoil(w.live, Turn, lease_expires_at=LONG_AGO),
    ),
    "streams with no lease": (7, lambda w: spoil(w.live, Turn, state="queued")),
    "runs with no lease": (7, lambda w: spoil(w.tool, Turn, state="queued")),
    "has a result that never reached the parent": (8, lambda w: Delivery.objects.all().delete()),
    "completed with no result from its subagent": (
        8,
        lambda w: spoil(w.parent, Part, state="completed"),
    ),
    "has a drop that its parent does not show": (
        8,
        lambda w: Session.objects.filter(pk=w.parent.pk).update(attention=[]),
    ),
    "waits for subagents that have all ended": (
        8,
        lambda w: spoil(w.waiting.children.get(), Turn, **FAILED),
    ),
    "has an error of no known kind": (10, lambda w: spoil(w.cut, Turn, error_kind="ECONNRESET")),
    "has a cost although its usage is unknown": (10, lambda w: spoil(w.cut, Attempt, cost_usd=0)),
    "has a gap in its events": (11, lambda w: w.done.events.filter(seq=2).delete()),
    "shows another state than its current turn has": (
        11,
        lambda w: Session.objects.update(state="running"),
    ),
    "has no wake time, so no worker would take it": (
        11,
        lambda w: spoil(w.parent, Turn, wake_at=None),
    ),
    "is left in the queue behind nothing": (11, strand),
    "neither has its changes on record nor says that they are unknown": (12, with_files),
    "has changes on record although it has not run to an end": (
        12,
        lambda w: spoil(w.tool, Part, files={"changes": []}),
    ),
    "claims to know its changes without both snapshots": (12, lambda w: with_files(w, changes=[])),
    "was cut off long ago, and no worker has looked at its files": (12, overdue),
    "shows other totals than its last snapshot has": (12, lambda w: totalled(w, count=1)),
    "shows totals although its changes are unknown": (12, lambda w: totalled(w, failure="No.")),
    "is less confined than its parent": (13, lambda w: claim(w.parent, sandbox="on")),
    "is isolated, yet works in the repository": (
        13,
        lambda w: claim(w.done, isolation="branch", repository=w.done.workspace),
    ),
    "was sent before prepare had succeeded": (13, lambda w: claim(w.done, isolation="branch")),
    "was sent before setup had succeeded": (13, lambda w: claim(w.done, setup="make")),
    "is called checked, but no check has passed": (
        14,
        lambda w: claim(w.done, check_state="passed"),
    ),
    "is called checked, but its files have changed since": (14, checked_earlier),
    "was kept although nobody asked": (15, lambda w: claim(w.done, review="kept")),
    "was discarded although nobody asked": (15, lambda w: claim(w.done, review="discarded")),
    "was not reverted exactly once": (15, lambda w: with_files(w, reverted_at="2026-01-01")),
}


def test_every_check_catches_its_planted_breach(world):
    assert audit.breaches() == []
    assert {sentence for _, sentence, _ in audit.Checks()} == set(BREACHES)
    for sentence, (law, plant) in BREACHES.items():
        with transaction.atomic():
            plant(world)
            assert (law, sentence) in {(breach.law, breach.sentence) for breach in laws.breaches()}
            transaction.set_rollback(True)


def test_the_command_names_each_breach_and_fails(world, capsys):
    call_command("audit")
    with transaction.atomic():
        world.done.events.filter(seq=2).delete()
        with pytest.raises(CommandError):
            call_command("audit")
        transaction.set_rollback(True)
    assert f"Law 11: session {world.done.pk} has a gap in its events." in capsys.readouterr().out


def test_an_audit_of_one_tree_passes_over_the_others(world):
    with transaction.atomic():
        repeat_event(world.done, "tool.running")
        assert audit.breaches(world.done.pk)
        assert not audit.breaches(world.parent.pk)
        transaction.set_rollback(True)
