"""What a command's two snapshots cost, in processes."""

import re
import subprocess
from traceback import extract_stack
from uuid import uuid4

import psutil
import pytest
from celery.utils.threads import default_socket_timeout
from django.db import connection

from sessions_app.files import batches, scanning
from sessions_app.files.presence import Presence
from sessions_app.files.store import Store
from tests.files.desk import in_all, summary
from tests.review.repositories import write
from tests.support.waiting import wait_until


@pytest.fixture
def started(monkeypatch):
    """Each git that was started, and its command."""
    start, processes = subprocess.Popen, {}

    def noting(command, **options):
        process = start(command, **options)
        if command[0] == "git":
            processes[process] = next(w for w in command[1:] if w[0] != "-" and "=" not in w)
        return process

    monkeypatch.setattr(subprocess, "Popen", noting)
    return processes


def running(started):
    return [process for process in started if process.poll() is None]


@pytest.mark.parametrize(("files", "gits"), [(20, []), (150, ["diff-files"] * 2)])
def test_a_command_that_changes_files_starts_git_only_to_look_over_a_large_folder(
    desk, started, files, gits
):
    session, _ = desk.start(files={f"src/{number}": "x\n" for number in range(files)})
    turn = Presence(session.pk, uuid4())
    turn.enter()
    desk.shell(session, "echo y | tee -a log src/0")
    earlier = len(started)
    call = desk.shell(session, "echo z >> log; sed -i s/x/z/ src/0; mv src/1 new")
    # The index is rewritten once, in the first second after its own.
    assert [name for name in list(started.values())[earlier:] if name != "update-index"] == gits
    assert list(started.values())[earlier:].count("update-index") <= len(gits) / 2
    assert list(summary(call.changes)) == ["log", "new", "src/0", "src/1"]
    assert in_all(session) == {
        "log": ("added", 2, 0),
        "new": ("added", 1, 0),
        "src/0": ("modified", 2, 1),
        "src/1": ("deleted", 0, 1),
    }
    assert len(running(started)) == 4
    turn.leave()
    assert running(started) == []


def test_a_git_that_starts_while_sockets_have_a_timeout_waits_for_requests(projects, started):
    write(projects / "plain", {"a": "x\n"})
    store = Store(uuid4())
    scanning.snapshot(store, projects / "plain")
    with default_socket_timeout(5), batches.running(store.path, "cat-file", "--batch") as batch:
        process = psutil.Process(list(started)[-1].pid)
        wait_until(lambda: process.status() in ("sleeping", "zombie"))
        batch.send(b"nothing\n")
        assert batch.until(b"\n") == b"nothing missing"


def test_waiting_gits_are_limited_and_one_that_died_is_replaced(projects, started, monkeypatch):
    monkeypatch.setattr(batches, "MAX_IDLE", 2)
    store, trees = Store(uuid4()), []
    with batches.kept(store.path):
        for number in range(3):
            write(projects / "plain", {"a": f"{number}\n"})
            trees.append(scanning.snapshot(store, projects / "plain").tree)
            assert len(store.diff(trees[0], trees[-1])) == bool(number)
            assert len(running(started)) == 2
            for process in running(started):
                process.kill()
                process.wait()


@pytest.mark.skipif(connection.vendor != "sqlite", reason="PostgreSQL gathers its own statistics")
def test_a_command_asks_little_of_the_record_and_reads_no_sessions_earlier_calls(desk):
    (session, _), (other, _) = desk.start(), desk.start()
    for each in (session, other):
        desk.shell(each, f"echo x > {each.pk}")
    asked = []

    def note(execute, statement, parameters, *rest):
        if any("sessions_app/files/" in frame.filename for frame in extract_stack()[-8:]):
            asked.append((statement, parameters))
        return execute(statement, parameters, *rest)

    with connection.execute_wrapper(note):
        desk.shell(session, "echo y > a")
    assert 0 < len(asked) <= 10
    with connection.cursor() as cursor:
        for statement, parameters in asked:
            plan = cursor.execute(f"EXPLAIN QUERY PLAN {statement}", parameters).fetchall()
            for *_, step in plan:
                if re.match(r"\w+ (sessions_app_)?part ", step):
                    assert re.search("part_files_due|part_open|ended_at", step), statement
