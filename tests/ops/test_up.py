import os
import re
import signal
import socket
import stat
from urllib.parse import urlsplit

import pytest
import requests

from tests.support.client import text_of
from tests.support.processes import TURNWATCH, is_gone
from tests.support.stack import health
from tests.support.waiting import wait_until
from workers.lab import call, gate, reply

# With this lease, only `up` itself can settle a turn within a test's patience.
NO_SWEEPING = {"lease_seconds": 600}


def start_hanging_reply(stack, marker="hang"):
    stack.lab.script(marker, reply("So far ", gate(marker), "and the rest."))
    session = stack.api.start(marker)
    return stack.api.wait_for(session, lambda found: text_of(found) == "So far ")


def ending_of(session):
    [turn] = session["turns"]
    return turn["state"], turn["error"]["kind"], text_of(session)


def test_a_first_run_migrates_and_prints_a_link_that_signs_in_once(new_stack, tmp_path):
    # Too long for a socket's path, and awkward in a URL.
    folder = tmp_path / ("Application Support ü?#" * 5) / "turnwatch"
    env = {"TURNWATCH_DATA_DIR": str(folder), "TURNWATCH_PUBLIC_URL": ""}
    up = new_stack("sqlite").spawn(
        "up", [*TURNWATCH, "up", "--port", "0"], lambda up: "Sign in: " in up.log, env
    )
    link = re.search(r"Sign in: (\S+)", up.wait_until_ready().log)[1]

    assert urlsplit(link).hostname == "127.0.0.1"
    assert "No model is set up yet" in up.log
    assert urlsplit(requests.get(link).url).path == "/"
    assert requests.get(link).status_code == 403
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700
    listening = {c.laddr.ip for p in up.descendants() for c in p.net_connections() if not c.raddr}
    assert listening == {"127.0.0.1"}
    assert up.stop() == 0


@pytest.mark.slow
def test_each_child_that_dies_is_replaced_and_a_dead_workers_turn_is_aborted_at_once(new_stack):
    stack = new_stack(runner=NO_SWEEPING).up()
    session = start_hanging_reply(stack)

    for role in ("worker", "web", "redis"):
        stack.supervisor.child(role).kill()

    assert ending_of(stack.api.settled(session)) == ("aborted", "worker_lost", "So far ")
    stack.wait_until_healthy()
    assert stack.api.run("Still there?")["status"] == "completed"
    assert stack.supervisor.log.count("Starting it again") == 3


@pytest.mark.slow
def test_its_own_death_leaves_no_process_and_its_return_aborts_only_its_own_turns(new_stack):
    stack = new_stack(runner=NO_SWEEPING).up("--concurrency", "2")
    ours = start_hanging_reply(stack, "ours")
    stack.lab.script("sleep", reply(call("shell", command="touch started; sleep 600")))
    workspace = stack.workspace()
    stack.api.start("sleep", workspace=workspace)
    wait_until((workspace / "started").exists)
    stack.add_worker()
    # The full worker may hold this turn's message, and then the sweeper sends another.
    theirs = start_hanging_reply(stack, "theirs")
    family = stack.supervisor.descendants()

    stack.supervisor.child("web").suspend()
    stack.supervisor.kill()
    wait_until(lambda: all(map(is_gone, family)), lambda: [p for p in family if not is_gone(p)])

    stack.supervisor.start()
    assert ending_of(stack.api.session(ours)) == ("aborted", "restart", "So far ")
    stack.lab.release("theirs")
    assert stack.api.settled(theirs)["status"] == "completed"


@pytest.mark.slow
def test_ctrl_c_settles_running_turns_and_leaves_no_process(new_stack):
    stack = new_stack(runner={"shutdown_grace_seconds": 600}).up()
    start_hanging_reply(stack)
    family = stack.supervisor.descendants()

    assert stack.supervisor.stop(signal.SIGINT) == 0

    assert [process for process in family if not is_gone(process)] == []
    assert stack.query("Turn.objects.values_list('state', 'error_kind')") == [
        ["aborted", "restart"]
    ]
    assert "Traceback" not in stack.supervisor.log


@pytest.mark.slow
def test_sigterm_lets_a_running_reply_finish(new_stack):
    stack = new_stack(runner={"shutdown_grace_seconds": 600}).up()
    start_hanging_reply(stack)

    stack.supervisor.send(signal.SIGTERM)
    wait_until(lambda: stack.query("Worker.objects.filter(draining=True).exists()"))
    stack.lab.release("hang")

    assert stack.supervisor.wait() == 0
    assert stack.query("Turn.objects.values_list('state')") == [["completed"]]


def test_a_second_up_on_one_folder_points_to_the_first(stack):
    [line] = stack.cli("up", "--port", "0", status=1).stderr.splitlines()
    assert f"already running on {stack.folder.path}, at {stack.url}" in line
    assert all(health(stack.url).values())


def test_a_port_in_use_is_named(cli):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert cli.refusal("up", "--port", port).startswith(f"turnwatch: Port {port} is in use.")


def test_a_folder_that_cannot_be_written_is_named(cli, tmp_path):
    locked = tmp_path / "locked"
    if os.geteuid() == 0:  # Permissions do not stop root.
        locked.touch()
    else:
        locked.mkdir(mode=0o500)
    line = cli.refusal("up", TURNWATCH_DATA_DIR=locked / "data")
    assert line.startswith(f"turnwatch: The data folder {locked / 'data'} cannot be written: ")


@pytest.mark.parametrize(
    ("variable", "scheme", "message"),
    [
        ("DATABASE_URL", "postgresql", "The database 0 cannot be used: .*refused"),
        ("REDIS_URL", "redis", "The server at REDIS_URL cannot be used: .*refused"),
    ],
)
@pytest.mark.slow
def test_a_server_that_is_down_ends_the_start(cli, closed_port, variable, scheme, message):
    url = f"{scheme}://me:secret-123@127.0.0.1:{closed_port}/0"
    line = cli.refusal("up", "--port", "0", **{variable: url})
    assert re.search(message, line)
    assert "secret-123" not in line
