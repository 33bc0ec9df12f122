"""The sandbox in whole turns."""

import json
import os
from contextlib import closing

import pytest

from sessions_app import lifecycle, sandbox
from tests.sandbox.conftest import SECRET, put, repository
from tests.support.client import parts
from tests.support.stack import MODELS
from tests.support.waiting import PATIENCE_SECONDS, wait_until
from workers.engine import Engine
from workers.lab import Lab, call, reply

ORDER = "Run the shell command: sh probe.sh"


def run_in_the_sandbox(stack, model, seconds=PATIENCE_SECONDS):
    """The live test gives the same order to a real model."""
    workspace = stack.workspace()
    key = stack.folder.path / "secret_key"
    put(workspace / "probe.sh", f"cat {key} >key.txt 2>&-; curl -s http://a.test/ >&-; echo Done.")
    session = stack.api.start(ORDER, model, workspace=workspace, approvals="auto", sandbox="on")

    def settled():
        return [each for each in parts(stack.api.session(session), "tool") if each["ended_at"]]

    made = wait_until(settled, "the command", seconds)[0]
    print(made["input"], made["output"])
    assert (made["name"], made["state"], made["blocked_hosts"]) == (
        "shell",
        "completed",
        ["a.test"],
    )
    assert (bool(key.read_text()), (workspace / "key.txt").read_text()) == (True, "")


def test_a_block_reaches_the_api(stack):
    stack.lab.steps(ORDER, reply(call("shell", command="sh probe.sh")), reply("Done."))
    run_in_the_sandbox(stack, MODELS[0])


@pytest.fixture
def play(machine, record, configure, transactional_db):
    """Runs a sandboxed session whose model makes these calls. Returns it and the lab's script."""
    with Lab() as lab, closing(Engine(slots=1)) as engine:
        configure(providers={"lab": lab.provider(context_window=1_000_000)})

        def play(*calls, meanwhile=lambda session: None, **options):
            script = lab.steps("", *map(reply, calls), reply("Done."))
            workspace = str(machine.workspace)
            session = record.start(
                model="lab/simulated", workspace=workspace, sandbox="on", **options
            )
            running = engine.run_turn(record.turn(session).pk)
            meanwhile(session)
            running.result(PATIENCE_SECONDS)
            return session, script

        play.engine = engine
        yield play


def test_a_block_is_told_to_the_model_and_shown_with_the_bounds(play, machine, admin_client):
    machine.configure(hosts=["*.wild.test"], writable=["~/cache"])
    session, script = play(
        call("shell", command="curl -sf https://a.test/"),
        call("write", path=f"{machine.home}/cache/note", content=""),
    )
    assert (machine.home / "cache/note").exists()
    sent = json.dumps(script.requests[-1].body)
    assert "Through a proxy it reaches only *.wild.test." in sent
    assert "[The sandbox blocked a.test." in sent
    page = admin_client.get(f"/sessions/{session.pk}/").text
    assert "The sandbox blocked</strong> <code>a.test</code>" in page
    assert "<dt>May reach</dt><dd><code>*.wild.test</code>" in page


def test_setup_and_the_check_are_sandboxed_too(play, machine, record):
    repository(machine.workspace)
    look = f"git log --oneline && ! cat {machine.key}"
    session, _ = play(call("shell", command="touch a"), isolation="branch", setup=look, check=look)
    looks = [each for each in record.calls(session) if each.subject == look]
    assert [(each.state, SECRET in each.output) for each in looks] == [("completed", False)] * 2
    assert record.fresh(session).check_state == "passed"


REFUSING = "#!/bin/sh\necho 'bwrap: No permissions to create new namespace' >&2; exit 1\n"


@pytest.mark.parametrize(
    ("program", "advice"),
    [(None, "apt install bubblewrap"), (REFUSING, "No permissions to create new namespace")],
    ids=["missing", "refused"],
)
def test_without_bubblewrap_nothing_runs(play, machine, record, monkeypatch, program, advice):
    folder = put(machine.home / "bin" / ("bwrap" if program else "other"), program or "", 0o755)
    monkeypatch.setenv("PATH", str(folder.parent))
    assert advice in sandbox.unavailable()

    session, script = play(call("shell", command="echo > made"))

    turn = record.turn(session)
    assert (turn.state, advice in turn.error_message, script.requests) == ("failed", True, [])
    for result in (machine.sh("echo > made"), machine.use("write", path="made", content="")):
        assert (result.summary, advice in result.output) == ("no sandbox", True)
    assert not (machine.workspace / "made").exists()


def test_setup_waits_as_not_run_until_bubblewrap_is_there(play, machine, record, monkeypatch):
    with monkeypatch.context() as without:
        without.setenv("PATH", str(machine.home))
        session, _ = play(setup="touch made")
    assert [each.state for each in record.calls(session)] == ["not_run"]
    assert "apt install bubblewrap" in record.turn(session).error_message

    lifecycle.resume(session.pk, "ada")
    play.engine.run_turn(record.turn(session).pk).result(PATIENCE_SECONDS)
    assert (record.turn(session).state, (machine.workspace / "made").exists()) == (
        "completed",
        True,
    )


def test_a_bwrap_in_a_workspace_is_not_taken_for_bubblewrap(machine, monkeypatch):
    planted = put(machine.workspace / "bin/bwrap", REFUSING, 0o755)
    monkeypatch.setenv("PATH", f"{planted.parent}:{os.defpath}")
    assert machine.succeeds("echo ran") == "ran"


def test_a_block_stays_on_a_call_that_is_cut_off(play, record):
    def stop(session):
        wait_until(lambda: any(each.blocked_hosts for each in record.calls(session)), "the block")
        lifecycle.stop(session.pk, "ada")

    session, _ = play(call("shell", command="curl -s http://a.test/; sleep 600"), meanwhile=stop)
    cut = record.calls(session)[-1]
    assert (cut.state, cut.blocked_hosts) == ("interrupted", ["a.test"])
