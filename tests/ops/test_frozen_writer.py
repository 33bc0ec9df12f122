import sys

import pytest

from dashboard.supervisor import write_lock
from tests.support.processes import Process, freeze, is_gone
from tests.support.waiting import wait_until

WRITER = """
import sqlite3, sys, time
database = sqlite3.connect(sys.argv[1], isolation_level=None)
database.executescript("PRAGMA journal_mode=WAL; CREATE TABLE t (x); " + sys.argv[2])
print("ready", flush=True)
time.sleep(600)
"""


@pytest.fixture
def watch_stopped(tmp_path):
    """Stops a process after some SQL, and gives what the watch says at each of some moments."""
    path = tmp_path / "database"
    process = Process([], None, tmp_path / "log", lambda process: "ready" in process.log)

    def watch(sql, moments):
        process.command = [sys.executable, "-c", WRITER, str(path), sql]
        process.start().freeze()
        watcher = write_lock.FrozenWriterWatch(path)
        return [watcher.look(now) == process.pid for now in moments]

    yield watch
    process.kill()


def test_a_process_stopped_inside_a_write_is_found_after_three_seconds(watch_stopped):
    assert watch_stopped("BEGIN IMMEDIATE", [0, 1, 2, 3]) == [False, False, False, True]


def test_a_process_stopped_inside_a_read_is_left_alone(watch_stopped):
    assert not any(watch_stopped("BEGIN; SELECT * FROM t", range(60)))


def test_time_in_which_the_watch_was_frozen_too_does_not_count(watch_stopped):
    assert not any(watch_stopped("BEGIN IMMEDIATE", [0, 1, 2, 3600, 3601, 3602]))


@pytest.mark.slow
def test_up_replaces_a_child_that_is_frozen_inside_a_write(new_stack):
    # A short lease makes the sweeper write often, so it is soon caught in the act.
    stack = new_stack("sqlite", runner={"lease_seconds": 0.5}).up("--no-worker")
    web = stack.supervisor.child("web")
    lock = write_lock.FrozenWriterWatch(stack.folder.database)

    def frozen_inside_a_write():
        for _ in range(20_000):
            if lock.writer()[0] == web.pid:
                freeze(web)
                if lock.writer()[0] == web.pid:
                    return True
                web.resume()
        return False

    wait_until(frozen_inside_a_write)

    wait_until(lambda: is_gone(web), "up to kill the web process")
    assert "The web process is frozen inside a database write" in stack.supervisor.log
    assert stack.api.start("Is the database free?")["status"] == "queued"
