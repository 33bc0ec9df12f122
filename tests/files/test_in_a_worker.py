"""The real runner and real commands."""

from contextlib import closing
from pathlib import Path

import pytest

from sessions_app import actions, lifecycle
from sessions_app.files import measuring, scanning
from tests.files.desk import summary
from tests.stories.props import LONG_COMMAND, long_command_child
from tests.support.client import parts
from tests.support.waiting import PATIENCE_SECONDS, wait_until
from tests.workers.test_engine import engine, lab, run  # noqa: F401
from workers.engine import Engine
from workers.lab import call, reply

# ruff: noqa: F811
in_this_process = pytest.mark.django_db(transaction=True)
READ = call("read", path="a")


def shell(command):
    return call("shell", command=command)


def counting(monkeypatch, owner, name):
    original, calls = getattr(owner, name), []

    def counted(*given, **named):
        calls.append(given)
        return original(*given, **named)

    monkeypatch.setattr(owner, name, counted)
    return calls


@in_this_process
def test_reads_take_no_snapshot_and_commands_share_theirs(record, lab, run, monkeypatch):
    edit = call("edit", path="a", old="x", new="y")
    first = reply(shell("echo x > a"), shell("echo x > b"), edit)
    lab.steps("Go.", first, reply(READ, call("glob", pattern="*")), reply("Done."))
    snapshots = counting(monkeypatch, scanning, "snapshot")
    session, turn = run()
    changed = [list(summary(part.changes)) for part in record.calls(session)]
    assert (turn.state, changed) == ("completed", [["a"], ["b"], ["a"], [], []])
    assert [only for _, _, only, *_ in snapshots] == [b"", b"", b"", b"a"]


@in_this_process
@pytest.mark.slow
def test_only_the_first_snapshot_costs_a_transaction(record, lab, run, monkeypatch):
    transactions = counting(monkeypatch, lifecycle, "advance")  # Each is in one of its own.

    def cost_of(marker, *calls):
        lab.steps(marker, *map(reply, calls), reply("Done."))
        session = record.start(marker, model="lab/simulated")
        transactions.clear()
        run(session)
        return len(transactions)

    reads = cost_of("Read.", *(call("glob", pattern=f"{n}") for n in range(3)))
    assert cost_of("Change.", *(shell(f"echo x > {n}") for n in range(3))) == reads + 1


@in_this_process
def test_stop_in_mid_command_records_its_changes_and_the_model_is_told(record, lab, engine, run):
    script = lab.steps("Go.", reply(LONG_COMMAND), reply("Done."))
    session = record.start(model="lab/simulated")
    carried = engine.run_turn(record.turn(session).pk)
    long_command_child({"workspace": session.workspace})
    record.stop(session)
    carried.result(PATIENCE_SECONDS)
    assert list(summary(record.calls(session)[0].changes)) == ["marks", "pid"]

    actions.submit_prompt(session.pk, "And now?", "admin")
    run(session)
    assert "cut off, and changed 2 files: marks (added), pid (added)" in str(
        script.requests[-1].body
    )


@in_this_process
@pytest.mark.slow
def test_a_result_is_kept_if_its_snapshot_is_cut_short(record, lab, monkeypatch):
    lab.steps("Go.", reply(shell("echo x > a")))
    session, after = record.start(model="lab/simulated"), measuring.after
    with closing(Engine(slots=1)) as engine:

        def shut_down_meanwhile(*arguments):
            engine.drain(0)
            wait_until(lambda: not record.turn(session).is_open, "the turn to be given up")
            return after(*arguments)

        monkeypatch.setattr(measuring, "after", shut_down_meanwhile)
        engine.run_turn(record.turn(session).pk).result(PATIENCE_SECONDS)
    [part] = record.calls(session)
    assert (part.state, list(summary(part.changes))) == ("completed", ["a"])


@in_this_process
def test_a_resume_that_comes_before_any_sweep_is_told_what_changed(desk, record, lab, run):
    script = lab.script("Go.", reply("Done."))
    session, folder = desk.start(model="lab/simulated")
    desk.begin(session, command="make")
    (folder / "half").touch()
    record.lose_worker(session)
    actions.resume(session.pk, "admin")
    run(session)
    assert "cut off, and changed 1 file: half (added)" in str(script.requests[-1].body)


@pytest.mark.slow
def test_another_worker_records_what_a_killed_command_changed(new_stack):
    stack = new_stack().start(workers=1)
    script = stack.lab.steps("Cut", reply(LONG_COMMAND), reply("Done."))
    session = stack.api.start("Cut", approvals="auto")
    long_command_child(session)
    stack.workers[0].kill()
    stack.add_worker()

    def changes(found):
        return parts(found, "tool")[0]["changes"]

    cut = stack.api.wait_for(session, changes)
    assert (cut["status"], [each["path"] for each in changes(cut)]) == ("aborted", ["marks", "pid"])
    assert (Path(session["workspace"]) / "marks").read_text() == "ran\n"
    stack.api.act(session, "resume")
    stack.api.settled(session)
    assert "cut off, and changed 2 files" in str(script.requests[-1].body)
