import os
import subprocess
import sys
import tempfile

import pytest
from redis import Redis

from sessions_app import scratch, tasks
from tests.support.waiting import wait_until
from workers.lab import gate, reply

_KILLED = """
import os, runpy, sys
with runpy.run_path(sys.argv[1])["folder"]() as made:
    (made / "half-made").touch()
    os.kill(os.getpid(), 9)
"""


@pytest.fixture
def temporary(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    return tmp_path


def abandon_one(folder):
    subprocess.run([sys.executable, "-c", _KILLED, scratch.__file__], env={"TMPDIR": str(folder)})
    assert list(folder.glob("*/half-made"))


def test_only_the_folder_of_a_killed_process_is_cleared(temporary):
    abandon_one(temporary)
    (anothers := temporary / "tmp-of-another-program").mkdir()
    (link := temporary / "turnwatch-scratch-link").symlink_to(anothers)

    with scratch.folder() as in_use:
        scratch.clear_abandoned()
        assert set(temporary.iterdir()) == {in_use, anothers, link}

    assert set(temporary.iterdir()) == {anothers, link}


def test_a_place_of_our_own_is_cleared_at_its_next_use(tmp_path):
    abandon_one(tmp_path)
    with scratch.folder(tmp_path) as in_use:
        assert list(tmp_path.iterdir()) == [in_use]


def test_a_folder_that_is_cleared_before_it_is_locked_is_made_anew(temporary, monkeypatch):
    make, made = tempfile.mkdtemp, []

    def cleared_the_first_time(*arguments):
        made.append(make(*arguments))
        if len(made) == 1:
            scratch.clear_abandoned()
        return made[-1]

    monkeypatch.setattr(tempfile, "mkdtemp", cleared_the_first_time)
    with scratch.folder() as in_use:
        assert list(temporary.iterdir()) == [in_use]
        assert os.fspath(in_use) == made[1]


@pytest.mark.slow
def test_a_process_clears_them_when_it_starts(new_stack, tmp_path):
    abandon_one(tmp_path)
    new_stack(env={"TMPDIR": tmp_path}).start(webs=0, workers=1)
    assert not list(tmp_path.glob("*/half-made"))


@pytest.mark.slow
def test_a_worker_that_loses_redis_dumps_no_task_into_a_file(new_stack, tmp_path):
    stack = new_stack(env={"TMPDIR": tmp_path}).start(workers=1, concurrency=2)
    stack.lab.script("wait", reply(gate("slot"), "Done."))
    sessions = [stack.api.start("wait") for _ in range(2)]
    stack.lab.wait_at("slot", 2)
    # Both slots are taken, so the worker fetches this task and does not yet acknowledge it.
    stack.query("tasks.enqueue(turn), tasks.flush()", turn=sessions[0]["turns"][0]["id"])
    with Redis.from_url(stack.env["REDIS_URL"]) as redis:
        wait_until(lambda: not redis.llen(tasks.QUEUE))

    stack.redis.kill()
    wait_until(lambda: "Cannot connect" in stack.workers[0].log)

    assert list(tmp_path.iterdir()) == []
