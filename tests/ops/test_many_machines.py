"""Several web processes and workers on one PostgreSQL."""

import shutil
import signal
import sqlite3
import subprocess
from contextlib import closing

import pytest

from tests.support.client import text_of
from workers.lab import call, gate, reply


def holder_of(stack, session):
    [name] = stack.query(
        "Turn.objects.filter(session=pk).values_list('worker__name', flat=True)", pk=session["id"]
    )
    return next(worker for worker in stack.workers if name.endswith(f":{worker.pid}"))


@pytest.mark.slow
def test_the_work_goes_on_when_one_of_two_webs_and_one_of_two_workers_are_killed(new_stack):
    stack = new_stack("postgres").start(webs=2, workers=2, concurrency=1)
    doomed_api, api = stack.api, stack.api_as("admin", stack.webs[1].url)
    workspace = stack.workspace()
    stack.lab.steps(
        "job",
        lambda seen: reply(call("shell", command=f"echo {seen.user_texts[0]} >> ran")),
        reply("Half ", gate("rest"), "done."),
    )
    # With one slot each, the two workers hold one turn each.
    lost, kept = (
        api.wait_for(doomed_api.start(f"job-{n}", workspace=workspace), text_of) for n in (1, 2)
    )
    assert holder_of(stack, lost) is not holder_of(stack, kept)

    with api.events(lost) as events:
        stack.webs[0].kill()
        holder_of(stack, lost).kill()
        next(data for name, data in events if name == "turn.settled")

    [turn] = api.session(lost)["turns"]
    assert (turn["state"], turn["error"]["kind"]) == ("aborted", "worker_lost")
    assert api.session(kept)["status"] == "running"
    api.act(lost, "resume")
    stack.lab.release("rest")
    assert text_of(api.wait_for(kept, "completed")) == "Half done."
    assert text_of(api.wait_for(lost, "completed")) == "Half Half done."
    assert (workspace / "ran").read_text().split() == ["job-1", "job-2"]
    stack.cli("worker", "--check")


@pytest.mark.slow
def test_connections_stay_within_the_pools_however_many_turns_stream(new_stack):
    stack = new_stack("postgres", env={"TURNWATCH_DATABASE_POOL": "4"}).start()
    stack.lab.script("wait", reply("Hello ", gate("all"), "there."))
    sessions = [stack.api.start("wait") for _ in range(25)]
    stack.lab.wait_at("all", count=25)

    name = stack.database_url.rpartition("/")[2]
    [(connections,)] = stack.postgres.execute(
        f"SELECT count(*) FROM pg_stat_activity WHERE datname = '{name}'"
    )
    assert 2 <= connections <= 8
    stack.lab.release("all")
    assert {stack.api.settled(session)["status"] for session in sessions} == {"completed"}


def copy_sqlite(stack, restored):
    with closing(sqlite3.connect(stack.folder.database)) as live:
        live.execute("VACUUM INTO ?", [str(stack.path / "backup.sqlite3")])
    shutil.copy(stack.path / "backup.sqlite3", restored.folder.database)


def copy_postgres(stack, restored):
    def run(program, *arguments):
        subprocess.run([stack.postgres.programs / program, *arguments], check=True)

    dump = stack.path / "backup.dump"
    run("pg_dump", "--format=custom", f"--file={dump}", stack.database_url)
    url = stack.postgres.url(stack.postgres.create_database())
    run("pg_restore", "--no-owner", f"--dbname={url}", dump)
    restored.env["DATABASE_URL"] = url


@pytest.mark.parametrize(
    ("database", "copy"), [("sqlite", copy_sqlite), ("postgres", copy_postgres)]
)
@pytest.mark.slow
def test_a_backup_taken_while_turns_run_restores_to_a_true_record(new_stack, database, copy):
    stack, restored = new_stack(database).up(), new_stack(database, runner={"lease_seconds": 2})
    stack.lab.script("hang", reply("So far ", gate("never")))
    finished = stack.api.run("Mend the aqueduct")
    running = stack.api.wait_for(stack.api.start("hang"), text_of)

    copy(stack, restored)
    stack.supervisor.stop(signal.SIGINT)
    restored.up()

    assert restored.api.session(finished) == finished
    assert [found["id"] for found in restored.api.get("/sessions", q="aqueduct")["items"]] == [
        finished["id"]
    ]
    assert text_of(restored.api.wait_for(running, "aborted")) == "So far "
    restored.api.act(running, "resume")
    restored.api.wait_for(running, "completed")
