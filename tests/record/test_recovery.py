from datetime import timedelta

import pytest
from django.utils import timezone

from sessions_app import lifecycle, sweeper, tasks, timeline, told
from sessions_app.models import Chunk, Turn, Worker
from sessions_app.models.process import lease_length
from sessions_app.values import Failure, ToolResult
from sessions_app.vocabulary import ErrorKind
from tests.support.record import RATE_LIMITED, call, text


class Clock:
    now = 0.0

    def __call__(self):
        return self.now


@pytest.fixture
def rounds():
    """`rounds(10)` is ten seconds of steady sweeping; `step` makes the gaps longer."""
    clock = Clock()
    sweeping = sweeper.Rounds(clock)

    def run(count, step=1):
        for _ in range(count):
            clock.now += step
            sweeping.sweep()

    return run


def test_a_lapsed_lease_reads_as_unresponsive_before_any_sweeper_comes(record):
    session = record.start()
    record.stream(session, text("Half"))
    record.lapse(session)
    assert record.fresh(session).status == "unresponsive"
    assert not timeline.read(session).turns[0].live


def test_the_sweeper_aborts_a_lapsed_turn_with_its_text_and_leaves_live_ones(record, rounds):
    lost, live = record.start(), record.start()
    record.stream(lost, text("Half"))
    record.stream(live, text("Going"))
    record.lapse(lost)
    rounds(9)
    assert record.turn(lost).state == "running"
    rounds(1)
    turn = timeline.read(lost).turns[0]
    assert (turn.state, turn.error.kind, turn.attempts[0].parts[0].text) == (
        "aborted",
        "worker_lost",
        "Half",
    )
    assert record.turn(live).state == "running"


def test_after_a_gap_of_its_own_the_sweeper_waits_a_whole_lease(record, rounds):
    session = record.start()
    rounds(10)
    record.lapse(session)
    rounds(1, step=3600)
    rounds(9)
    assert record.turn(session).state == "running"
    rounds(1)
    assert record.turn(session).state == "aborted"


def test_a_lease_renewed_just_in_time_is_not_taken(record):
    session = record.start()
    record.lapse(session)
    lease, cutoff = record.lease(session), timezone.now()
    lifecycle.renew(record.worker.pk, [lease])
    lifecycle.expire(lease.turn_id, lease.root_id, cutoff)
    assert record.fresh(session).status == "running"


def test_a_worker_that_lost_its_lease_can_write_nothing(record):
    session = record.start()
    streaming = record.stream(session, text("Half"), call("shell", command="make"))
    lease, (part_id, draft) = streaming.lease, streaming.drafts[0]
    record.lose_worker(session)
    before = record.fresh(session).last_seq
    for write in (
        streaming.end,
        lambda: lifecycle.advance(lease),
        lambda: lifecycle.confirm(lease),
        lambda: lifecycle.start_attempt(lease, streaming.plan.asking),
        lambda: lifecycle.start_part(lease, streaming.attempt, part_id, draft),
        lambda: lifecycle.finish_tool(lease, part_id, ToolResult(True, "")),
        lambda: lifecycle.give_up(lease, Failure(ErrorKind.RESTART)),
    ):
        with pytest.raises(lifecycle.LeaseLost):
            write()
    assert not lifecycle.checkpoint([lifecycle.Checkpoint(lease, [(part_id, 4, "more")])])
    assert not lifecycle.renew(record.worker.pk, [lease])
    assert (record.fresh(session).last_seq, Chunk.objects.count()) == (before, 0)


def test_an_old_lease_is_no_good_once_the_turn_is_claimed_again(record):
    session = record.start()
    old = record.lease(session)
    lifecycle.advance(old, hand_back=True)
    record.lease(session)
    with pytest.raises(lifecycle.LeaseLost):
        lifecycle.advance(old)


def test_a_command_in_doubt_is_not_resumed_by_itself_and_the_model_is_told(record):
    session = record.start(on_interrupt="resume")
    record.reply(session, call("shell", command="deploy"))
    record.lose_worker(session)
    assert record.fresh(session).attention == ["aborted"]
    assert timeline.resume_preview(record.fresh(session)).in_doubt == ["shell: deploy"]
    lifecycle.resume(session.pk, "admin")
    assert isinstance(record.advance(session), lifecycle.Ask)
    assert "outcome is unknown" in told.call_result(record.calls(session)[0])


def test_automatic_resumes_are_bounded_until_a_step_completes(record, configure):
    configure(max_resumes=2)
    session = record.start(on_interrupt="resume")
    record.drop(session, text("1"))
    assert (record.turn(session).trigger, record.turn(session).waiting_for) == ("resume", "retry")
    record.drop(session, text("2"))
    record.reply(session, call("read", path="a"))
    record.run_tool(session)
    for _ in range(3):
        assert record.fresh(session).attention == []
        record.drop(session, text("again"))
    assert record.fresh(session).attention == ["interrupted"]


def test_a_read_that_kills_its_worker_is_not_resumed_for_ever(record):
    session = record.start(on_interrupt="resume")
    for _ in range(4):
        record.reply(session, call("read", path="huge"))
        record.lose_worker(session)
    assert record.fresh(session).status == "aborted"


def test_a_permanent_failure_after_output_is_not_resumed_by_itself(record):
    session = record.start(on_interrupt="resume")
    record.drop(session, text("Half"), failure=Failure(ErrorKind.QUOTA))
    assert record.fresh(session).status == "interrupted"


def test_up_aborts_only_the_running_turns_of_its_own_workers(record):
    theirs, queued, waiting, mine = (record.start() for _ in range(4))
    record.stream(theirs)
    record.worker = Worker.objects.create(name="mine", owner="up-1", slots=1)
    record.drop(waiting, failure=RATE_LIMITED)
    record.stream(mine)
    lifecycle.abort_turns_of("up-1", ErrorKind.RESTART)
    found = [record.turn(session).state for session in (theirs, queued, waiting, mine)]
    assert found == ["running", "queued", "waiting", "aborted"]


def test_the_sweeper_rings_again_for_as_many_forgotten_turns_as_there_are_slots(
    record, rounds, monkeypatch
):
    turns = [record.turn(record.start()).pk for _ in range(3)]
    for age, pk in zip((30, 20, 10), turns, strict=True):
        Turn.objects.filter(pk=pk).update(wake_at=timezone.now() - timedelta(seconds=age))
    Worker.objects.update(slots=2, heartbeat_at=timezone.now() + timedelta(minutes=1))
    rung = []
    monkeypatch.setattr(tasks, "enqueue", rung.append)
    rounds(1)
    assert rung == turns[:2]


def test_a_quiet_turn_is_flagged_stalled_until_it_moves_or_is_dismissed(record, rounds):
    session = record.start()
    lease = record.stream(session).lease

    def go_quiet():
        long_ago = timezone.now() - timedelta(minutes=3)
        Turn.objects.update(
            progress_at=long_ago, lease_expires_at=timezone.now() + timedelta(minutes=1)
        )
        rounds(10)
        return record.fresh(session).attention

    assert go_quiet() == ["stalled"]
    lifecycle.checkpoint([lifecycle.Checkpoint(lease, [])])
    rounds(1)
    assert record.fresh(session).attention == []
    assert go_quiet() == ["stalled"]
    lifecycle.dismiss(session.pk, "admin")
    assert go_quiet() == []


def test_a_checkpoint_renews_the_leases_that_it_locks(record):
    session = record.start()
    record.lapse(session)
    lifecycle.checkpoint([lifecycle.Checkpoint(record.lease(session), [])])
    assert record.fresh(session).status == "running"


def test_a_call_stays_in_doubt_through_a_resume_that_got_nowhere(record):
    session = record.start()
    record.reply(session, call("shell", command="deploy"))
    record.lose_worker(session)
    lifecycle.resume(session.pk, "admin")
    record.drop(session, failure=Failure(ErrorKind.AUTH))
    assert timeline.resume_preview(record.fresh(session)).in_doubt == ["shell: deploy"]


def test_a_prompt_sent_while_stop_waits_for_the_worker_still_runs(record):
    session = record.start()
    lease = record.stream(session).lease
    Turn.objects.update(stop_requested=True)
    sent = lifecycle.submit_prompt(session.pk, "Instead, this.", "admin")
    lifecycle.give_up(lease, Failure(ErrorKind.CANCELLED))
    assert record.turn(session) == sent


def test_work_that_is_found_dead_ends_when_it_was_last_alive_and_names_its_command(record):
    session = record.start()
    record.reply(session, call("shell", command="sed -i s/a/b/ *.py"))
    began = timezone.now() - timedelta(seconds=74)
    session.parts.update(started_at=began)
    session.turns.update(started_at=began, progress_at=began)
    last_beat = began + timedelta(seconds=4)
    session.turns.update(lease_expires_at=last_beat + lease_length())
    lifecycle.expire(record.turn(session).pk, session.root_id, timezone.now())

    turn, (command,) = record.turn(session), record.calls(session)
    assert (turn.ended_at, command.ended_at) == (last_beat, last_beat)
    assert turn.error_message == "The worker was lost while this was running: sed -i s/a/b/ *.py"


def test_a_loss_between_steps_is_not_said_to_be_during_a_reply(record):
    session = record.start()
    record.reply(session, call("read", path="a"))
    record.run_tool(session)
    record.lose_worker(session)
    assert record.turn(session).error_message == "The worker was lost between two steps."
