"""`turnwatch run --server`, from a machine that has no Turnwatch database."""

import json
import re
import signal
from contextlib import closing
from types import SimpleNamespace

import pytest
from django.core.management import CommandError, call_command

from dashboard.terminal import progress
from tests.api.test_run_command import Terminal
from tests.review.repositories import make_repository
from tests.stories.props import unique
from tests.support.client import MODEL, parts
from tests.support.processes import Port
from tests.support.record import text
from tests.support.stack import MODELS, environment_for, turnwatch
from tests.support.waiting import PATIENCE_SECONDS
from workers.lab import call, gate, http_error, reply


def elsewhere(stack, folder, role="operator"):
    return environment_for(folder, TURNWATCH_TOKEN=stack.people[role]["token"])


def alike(output):
    return re.sub(r"[0-9a-f]{8}-[0-9a-f-]{27}|\$[\d.]+", "…", output)


def test_progress_tells_each_line_once_and_ends_only_after_the_last(record, monkeypatch):
    monkeypatch.setattr(progress.stored, "EVENTS_PER_READ", 2)
    record.reply(session := record.start(), text("Done."))
    told = [progress.since(record.fresh(session), 0)]
    while not told[-1].ending:
        told.append(progress.since(record.fresh(session), told[-1].after))
    assert [line.text for each in told for line in each.lines] == ["Done."]
    assert (told[-1].ending.exit_status, told[-1].result["answer"]) == (0, "Done.")


@pytest.mark.parametrize(
    ("url", "token", "cause"),
    [
        ("example", "t", "takes an address"),
        ("", "t", "takes an address"),
        ("http://127.0.0.1:{port}", "", "Set TURNWATCH_TOKEN"),
        ("http://127.0.0.1:{port}", "t", "cannot be reached"),
    ],
)
def test_a_bad_start_names_its_cause(monkeypatch, url, token, cause):
    monkeypatch.setenv("TURNWATCH_TOKEN", token)
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    port = Port()
    with pytest.raises(CommandError, match=cause):
        call_command("run", "Hello", server=url.format(port=port.number))
    port.release()


@pytest.mark.slow
@pytest.mark.parametrize(("check", "status"), [("true", 0), ("false", 3), ("refused", 1)])
def test_it_prints_and_exits_as_a_local_run_does(stack, tmp_path, check, status):
    prompt = unique("Change it")
    steps = [reply("Looking.", call("shell", command="echo 1 > a.txt")), reply("Done\x1b[2J")]
    stack.lab.steps(prompt, *([http_error(401)] if status == 1 else steps))
    source = make_repository(stack.workspace())
    words = ["run", prompt, "--model", MODEL, "--approvals", "auto", "--workspace", source]
    words += ["--isolation", "branch", "--check", check, "--check-retries", "0"]
    env = elsewhere(stack, tmp_path)

    local = stack.cli(*words, status=status)
    remote = turnwatch(*words, "--server", stack.url, env=env, status=status)

    assert (remote.stdout, alike(remote.stderr)) == (local.stdout, alike(local.stderr))
    assert list(tmp_path.rglob("*.sqlite3")) == []
    local = stack.cli(*words, "--json", status=status)
    remote = turnwatch(*words, "--server", stack.url, "--json", env=env, status=status)
    here, there = (json.loads(alike(done.stdout)) for done in (local, remote))
    assert here | {"created_by": "operator"} == there
    assert there["check_state"] == {0: "passed", 3: "failed", 1: None}[status]
    assert [file["path"] for file in there["files"]] == ([] if status == 1 else ["a.txt"])


@pytest.mark.slow
def test_without_a_model_it_takes_the_one_that_a_local_run_would(stack, tmp_path):
    env = elsewhere(stack, tmp_path)
    runs = [
        stack.cli("run", "Hello", "--json"),
        turnwatch("run", "Hello", "--json", "--server", stack.url, env=env),
    ]
    models = [stack.api.session(json.loads(run.stdout)["session_id"])["model"] for run in runs]
    assert models == [MODELS[0], MODELS[0]]


@pytest.mark.slow
def test_a_viewer_and_a_wrong_token_are_told_why_not(stack, tmp_path):
    words, env = (
        ["run", "Hi", "--model", MODEL, "--server", stack.url],
        elsewhere(stack, tmp_path, "viewer"),
    )
    assert "operator" in turnwatch(*words, env=env, status=1).stderr
    wrong = turnwatch(*words, env=env | {"TURNWATCH_TOKEN": "old"}, status=1)
    assert "did not accept TURNWATCH_TOKEN" in wrong.stderr


@pytest.mark.slow
def test_it_asks_for_approvals_outlives_the_server_and_stops_on_a_signal(new_stack, tmp_path):
    stack = new_stack().start()
    calls = [reply(call("shell", command=f"echo {word}")) for word in ("one", "two")]
    stack.lab.script("asking", *calls, reply(gate("never"), "Done."))
    machine = SimpleNamespace(env=elsewhere(stack, tmp_path / "elsewhere"))
    with closing(Terminal(machine, "asking", "--server", stack.url)) as terminal:
        session = terminal.session_id()
        assert "command: echo one" in terminal.expect("y = yes")
        terminal.type("n Not that.")
        terminal.expect("y = yes")
        stack.webs[0].kill()
        terminal.expect("Trying again.")
        stack.webs[0].start()
        terminal.type("y")
        terminal.expect("shell: completed")
        terminal.process.send_signal(signal.SIGTERM)
        assert terminal.process.wait(PATIENCE_SECONDS) == 130
    stopped = stack.api.session(session)
    assert [each["state"] for each in parts(stopped, "tool")] == ["not_run", "completed"]
    assert stopped["status"] == "cancelled"
