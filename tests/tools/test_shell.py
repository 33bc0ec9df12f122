import asyncio
import os
import re
import shutil
import subprocess
import sys
import tracemalloc

import psutil
import pytest

from sessions_app.tools import guardian, process
from sessions_app.tools.context import RESULT_LIMIT
from sessions_app.tools.output import SKIPPING, Output
from tests.support.stack import environment_for
from tests.support.waiting import wait_until
from workers import tools

OMITTED = re.compile(r"\n\[([\d,]+) bytes omitted\]\n\[The output has .*\]\n")
# Each prints the id of a process that would outlive its shell, and waits for it.
CHILDREN = {
    "plain": "sleep 600 & echo $!; wait",
    "ignores TERM": "trap '' TERM; sleep 600 & echo $!; wait",
    "in its own group": "set -m; sleep 600 & echo $!; wait",
    "stopped": "sleep 600 & kill -STOP $!; echo $!; wait",
}


def alive(pid):
    try:
        return psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_a_command_runs_in_the_workspace_with_both_streams_in_order(use, workspace, live):
    result = use("shell", command="pwd -P; echo oops >&2; echo 'a \"b\" $c'")
    assert result.output == f'{workspace.resolve()}\noops\na "b" $c\n' == "".join(live)
    assert (result.ok, result.exit_code, result.summary) == (True, 0, "exit 0")


@pytest.mark.parametrize(
    ("command", "summary", "code"),
    [("printf no; exit 2", "exit 2", 2), ("printf no; kill -9 $$", "killed by signal 9", 137)],
)
def test_a_command_that_does_not_exit_0_has_failed(use, command, summary, code):
    result = use("shell", command=command)
    assert (result.ok, result.exit_code, result.summary) == (False, code, summary)
    assert result.output == f"no\n[{summary}]"


def test_a_command_has_no_input_and_no_terminal(use):
    result = use("shell", command="cat; test -t 1 || echo pipe; (: </dev/tty) 2>&- || echo no-tty")
    assert result.output == "pipe\nno-tty\n"


def test_secrets_are_not_in_the_environment(use, monkeypatch):
    names = "TURNWATCH_X DJANGO_X CELERY_BROKER_URL DATABASE_URL REDIS_URL ANTHROPIC_API_KEY"
    for name in [*names.split(), "OPENAI_API_KEY", "AWS_SECRET_ACCESS_KEY", "LOCAL_KEY"]:
        monkeypatch.setenv(name, "hush-hush")
    monkeypatch.setenv("ORDINARY", "kept")
    output = use("shell", command="env", hidden_env=frozenset({"LOCAL_KEY"})).output
    assert "hush-hush" not in output
    assert "ORDINARY=kept" in output


@pytest.mark.parametrize("given", ["Asia/Tokyo", None])
def test_a_command_has_the_time_zone_that_turnwatch_was_started_in(given, tmp_path):
    script = (
        "import django; django.setup(); from sessions_app import inheritance;"
        "print(inheritance.environment_without(()).get('TZ'))"
    )
    env = environment_for(tmp_path, TZ=given, DJANGO_SETTINGS_MODULE="dashboard.worker_settings")
    printed = subprocess.check_output([sys.executable, "-c", script], env=env, text=True)
    assert printed == f"{given}\n"


def test_output_that_is_not_text_is_made_storable(use, live):
    result = use("shell", command=r"printf 'a\0b\377\376c'")
    assert result.output == "a\ufffdb\ufffd\ufffdc" == "".join(live)


@pytest.mark.parametrize(
    ("command", "summary"),
    [("touch ran\0", "NUL in the command"), ("touch ran #" + "x" * (4 << 20), "command too long")],
    ids=["nul", "long"],
)
def test_a_command_that_the_system_cannot_take_is_an_ordinary_failure(
    use, workspace, command, summary
):
    result = use("shell", command=command)
    assert (result.ok, result.summary) == (False, summary)
    assert list(workspace.iterdir()) == []


def test_half_a_surrogate_pair_in_a_command_is_replaced(use):
    assert use("shell", command="echo \ud83d").output == "\ufffd\n"


def test_long_output_keeps_its_head_and_tail_and_counts_the_rest(use, live):
    result = use("shell", command="seq 1 200000")
    head, omitted, tail = OMITTED.split(result.output)
    whole = "".join(f"{number}\n" for number in range(1, 200_001))
    assert whole.startswith(head)
    assert whole.endswith(tail)
    assert len(head) + len(tail) == RESULT_LIMIT == len(whole) - int(omitted.replace(",", ""))
    first, *_, last = "".join(live).split(SKIPPING)
    assert whole.startswith(first)
    assert whole.endswith(last)
    assert min(len(first), len(last)) >= 1000


def test_a_carriage_return_overwrites_its_line(use):
    result = use("shell", command=r"printf 'one\r\n10%%\r50%%\r100%%\r\ndone\r'")
    assert result.output == "one\r\n100%\r\ndone\r"


def test_a_flood_with_no_newline_is_never_held_in_memory(use):
    tracemalloc.start()
    try:
        result = use("shell", command="head -c 200000000 /dev/zero")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert "[199,970,000 bytes omitted]" in result.output
    assert peak < 20_000_000


@pytest.mark.parametrize("shift", range(4))
def test_no_cut_splits_a_character(shift):
    live, data = [], ("x" * shift + "😀" * 20_000 + "x" * shift).encode()
    output = Output(live.append)
    for start in range(0, len(data), 1001):
        output.add(data[start : start + 1001])
    assert "\ufffd" not in output.text() + "".join(live)
    head, omitted, tail = OMITTED.split(output.text())
    assert len((head + tail).encode()) + int(omitted.replace(",", "")) == len(data)


def test_a_background_process_neither_holds_the_call_nor_outlives_it(use):
    result = use("shell", command="sleep 600 & echo $!")
    pid, note = result.output.split("\n")
    assert result.ok
    assert note == "[Processes left in the background were stopped.]"
    assert not alive(pid)


def test_a_daemon_in_its_own_session_is_left_alone_and_does_not_hold_the_call(use):
    start = "import subprocess as s; print(s.Popen(['sleep', '600'], start_new_session=True).pid)"
    daemon = psutil.Process(int(use("shell", command=f'"{sys.executable}" -c "{start}"').output))
    assert alive(daemon.pid)
    daemon.kill()


def test_a_command_that_closes_its_output_is_still_awaited(use):
    assert use("shell", command="exec >&- 2>&-; sleep 0.1; exit 3").exit_code == 3


def test_a_timeout_keeps_the_output_and_leaves_no_process(use):
    result = use("shell", command=CHILDREN["ignores TERM"], timeout_seconds=1.5)
    pid, note = result.output.split("\n")
    assert (result.ok, result.exit_code, note) == (False, None, "[timed out after 1.5 s]")
    assert not alive(pid)


async def cancel_at_first_output(workspace, command):
    lines = asyncio.Queue()
    running = asyncio.create_task(
        tools.run("shell", {"command": command}, workspace=workspace, on_output=lines.put_nowait)
    )
    first = await lines.get()
    # However often it is asked, the call ends its processes first.
    while running.cancel():
        await asyncio.wait([running], timeout=0.02)
    assert running.cancelled()
    return first


@pytest.mark.parametrize("child", CHILDREN)
def test_cancelling_ends_every_process_before_it_propagates(workspace, child):
    assert not alive(asyncio.run(cancel_at_first_output(workspace, CHILDREN[child])))


def test_a_cancelled_command_gets_term_first(workspace, monkeypatch):
    monkeypatch.setattr(guardian, "TERM_SECONDS", 60)
    command = "trap ': > tidied; exit' TERM; echo ready; while :; do sleep 0.05; done"
    asyncio.run(cancel_at_first_output(workspace, command))
    assert (workspace / "tidied").exists()


def test_more_commands_than_the_loop_has_threads_run_at_once(workspace):
    async def meet(size):
        command = f': > $$; until set -- *; [ "$#" = {size} ]; do sleep 0.1; done'
        calls = [tools.run("shell", {"command": command}, workspace=workspace) for _ in range(size)]
        return await asyncio.gather(*calls)

    assert all(result.ok for result in asyncio.run(meet(min(32, os.cpu_count() + 4) + 2)))


WORKER = """
import asyncio, pathlib, sys
from workers import tools
asyncio.run(tools.run("shell", {"command": sys.argv[1]}, workspace=pathlib.Path(sys.argv[2]),
                      on_output=lambda text: print(text, end="", flush=True)))
"""


@pytest.mark.parametrize("kill", [os.kill, os.killpg], ids=["its process", "its group"])
def test_a_killed_worker_takes_its_commands_and_its_guardian_with_it(workspace, kill, pytestconfig):
    with subprocess.Popen(
        [sys.executable, "-c", WORKER, f"set -m; {CHILDREN['ignores TERM']}", workspace],
        stdout=subprocess.PIPE,
        cwd=pytestconfig.rootpath,
        start_new_session=True,
    ) as worker:
        sleeper = int(worker.stdout.readline())
        family = [child.pid for child in psutil.Process(worker.pid).children(recursive=True)]
        kill(worker.pid, 9)
    assert sleeper in family
    wait_until(lambda: not any(map(alive, family)), "the worker's processes to end")


def test_a_guardian_that_died_is_replaced(use):
    use("shell", command="true")
    process._lifeline._guardian.kill()
    process._lifeline._guardian.wait()
    assert use("shell", command="echo again").output == "again\n"


def test_a_session_can_also_be_listed_without_proc():
    if not shutil.which("ps"):
        pytest.skip("ps is missing, and only a system without /proc needs it")
    with subprocess.Popen(["sleep", "600"], start_new_session=True) as sleeper:
        found = list(guardian.members_from_ps({sleeper.pid}))
        sleeper.kill()
    assert found == [sleeper.pid]
