"""Turnwatch's own steps, with real commands on real files."""

import json
import os
import shutil
import subprocess
from functools import partial
from pathlib import Path

import pytest
import requests

from tests.providers.streams import chunk, sse
from tests.stories.props import long_command_child, marks, unique
from tests.support.client import MODEL, attempts, parts
from tests.support.stack import MODELS
from tests.support.waiting import PATIENCE_SECONDS, wait_until
from workers.lab import call, raw_reply, reasoning, reply

FIX = reply(reasoning("It wants a file."), call("write", path="fixed", content="yes\n"))

EVERY_MODEL = [MODELS[0], *(pytest.param(model, marks=pytest.mark.slow) for model in MODELS[1:])]


def purposes(session):
    return [attempt["purpose"] for attempt in attempts(session)]


def cookies_of(stack):
    cookie = stack.people["viewer"]["cookie"]
    return {cookie["name"]: cookie["value"]}


def repository_in(stack):
    folder = stack.workspace()
    (folder / "README").write_text("Hello\n")
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.org"]
    for words in (["init"], ["add", "."], [*identity, "commit", "-m", "Begin"]):
        subprocess.run(["git", *words], cwd=folder, check=True, capture_output=True)
    return folder


@pytest.mark.parametrize("model", EVERY_MODEL)
def test_a_failure_is_handed_back_on_every_protocol(stack, model):
    marker = unique("Mend")
    script = stack.lab.script(marker, reply(reasoning("Easy."), "Done."), FIX, reply("Done now."))
    session = stack.api.run(marker, model, check="cat fixed")

    assert (session["status"], session["check_state"]) == ("completed", "passed")
    assert purposes(session) == ["reply", "check", "reply", "reply", "check"]
    handed_back = script.requests[1].messages[-1]
    assert "fixed: No such file" in handed_back.texts[-1]
    assert not handed_back.results


def test_a_clone_is_prepared_and_set_up_and_a_revert_makes_its_check_stale(stack):
    marker, source = unique("Isolate"), repository_in(stack)
    stack.lab.script(marker, FIX, reply("Done."))
    options = {"isolation": "branch", "setup": "cp README ready", "check": "cat ready fixed"}
    session = stack.api.run(marker, workspace=source, **options)

    assert purposes(session) == ["prepare", "setup", "reply", "reply", "check"]
    _, setup, write, check = parts(session, "tool")
    assert [change["path"] for change in setup["changes"]] == ["ready"]
    assert (check["output"], session["check_state"]) == ("Hello\nyes\n", "passed")
    assert sorted(path.name for path in source.iterdir()) == [".git", "README"]

    stack.api.post(f"/tool-calls/{write['id']}/revert")
    assert stack.api.session(session)["check_state"] == "stale"


def test_a_persons_edit_makes_the_check_stale_once_it_is_seen(stack):
    marker = unique("Edited")
    stack.lab.script(marker, FIX, reply("Done."))
    session = stack.api.run(
        marker, workspace=repository_in(stack), isolation="branch", check="true"
    )
    stack.api.get(f"/sessions/{session['id']}/changes")
    assert stack.api.session(session)["check_state"] == "passed"

    (Path(session["workspace"]) / "fixed").write_text("no\n")
    stack.api.get(f"/sessions/{session['id']}/changes")
    assert stack.api.session(session)["check_state"] == "stale"


@pytest.mark.parametrize(
    ("check", "state"), [("echo tidy > formatted", "passed"), ("echo more >> log", "stale")]
)
def test_a_check_that_changes_the_files_runs_once_more_on_those(stack, check, state):
    marker = unique("Format")
    stack.lab.script(marker, reply("Done."))
    session = stack.api.run(marker, check=check)
    assert (purposes(session), session["check_state"]) == (["reply", "check", "check"], state)


@pytest.mark.parametrize(("sandbox", "state"), [("on", "failed"), ("off", "passed")])
def test_the_check_keeps_to_the_sandbox(stack, sandbox, state):
    marker, check = unique("Confined"), f"test -r {stack.folder.path / 'secret_key'}"
    stack.lab.script(marker, reply("Done."))
    session = stack.api.run(marker, sandbox=sandbox, check=check, check_retries=0)
    assert (session["status"], session["check_state"]) == ("completed", state)


@pytest.mark.slow
def test_a_fork_is_set_up_and_checked_in_its_own_clone(stack):
    marker = unique("Forked")
    stack.lab.steps(marker, reply("Done."), FIX, reply("Done now."))
    options = {"isolation": "branch", "setup": "true", "check": "cat fixed"}
    first = stack.api.run(marker, workspace=repository_in(stack), **options)
    fork = stack.api.act(first, "fork", attempt_id=attempts(first)[4]["id"])

    fork = stack.api.wait_for(fork, "completed")
    assert purposes(fork) == ["reply", "check", "prepare", "setup", "reply", "reply", "check"]
    assert fork["check_state"] == "passed"


def test_a_source_that_is_gone_fails_the_turn_and_asks_no_model(stack):
    source = repository_in(stack)
    idle = stack.api.start(None, workspace=source, isolation="branch")
    source.rename(source.with_name(f"{source.name}-moved"))
    stack.api.act(idle, "turns", prompt="Go.")
    session = stack.api.settled(idle)
    assert (session["status"], purposes(session)) == ("failed", ["prepare"])
    assert str(source) in session["error"]["message"]


def test_run_prints_json_and_exits_3_when_the_check_fails(stack):
    marker = unique("Script")
    usage = {"usage": {"completion_tokens": 9, "cost": 0.25}}
    billed = sse(chunk("stop", content="Done."), usage, "[DONE]")
    stack.lab.script(marker, FIX, raw_reply(billed))
    options = ["--model", MODEL, "--approvals", "auto", "--check", "false", "--check-retries", "0"]
    done = stack.cli("run", marker, "--json", *options, status=3)

    result = json.loads(done.stdout)
    facts = result["status"], result["answer"], result["check_state"]
    assert facts == ("completed", "Done.", "failed")
    assert result["files"] == [{"path": "fixed", "status": "added", "added": 1, "removed": 0}]
    # The first step has no price.
    assert (result["cost_usd"], result["cost_is_lower_bound"]) == (0.25, True)
    assert "Turnwatch runs the check." in done.stderr
    assert "The check failed." in done.stderr


@pytest.mark.slow
def test_a_killed_check_has_no_result_and_a_question_outlasts_the_kill(new_stack):
    stack = new_stack().start()
    stack.lab.script("Check me", reply("Done."))
    stack.lab.script("Ask me", reply(call("ask", question="Which?")), reply("That one."))
    asking = stack.api.start("Ask me", questions=True)
    [question] = parts(stack.api.wait_for(asking, "waiting"), "tool")
    check = "test -e pid || { echo ran >> marks; sleep 600 & echo $! > pid; wait; }"
    session = stack.api.start("Check me", check=check)
    long_command_child(session)

    stack.workers[0].kill()
    stack.add_worker()
    assert stack.api.wait_for(session, "aborted")["check_state"] is None
    overview = partial(requests.get, stack.url, cookies=cookies_of(stack), timeout=PATIENCE_SECONDS)
    wait_until(lambda: "wait; } · changed 2 files" in overview().text, "the Overview to say so")
    stack.api.act(session, "resume")
    stack.api.post(f"/tool-calls/{question['id']}/answer", text="This")

    resumed = stack.api.wait_for(session, "completed")
    assert (purposes(resumed), marks(resumed)) == (["reply", "check", "check"], 1)
    assert resumed["check_state"] == "passed"
    assert parts(stack.api.wait_for(asking, "completed"), "tool")[0]["told"] == "This"


@pytest.mark.slow
def test_a_clone_that_was_killed_halfway_is_made_anew_on_resume(new_stack, tmp_path):
    held, git = tmp_path / "held", tmp_path / "git"
    git.write_text(
        f'#!/bin/sh\n{shutil.which("git")} "$@" || exit\n'
        f'case " $* " in *" clone "*) [ -e {held} ] || {{ touch {held}; '
        f"while kill -0 $PPID; do sleep 0.1; done; }};; esac\n"
    )
    git.chmod(0o755)
    stack = new_stack(env={"PATH": f"{tmp_path}:{os.environ['PATH']}"}).start()
    stack.lab.script("Clone me", reply("Done."))
    options = {"workspace": repository_in(stack), "isolation": "branch", "check": "cat README"}
    session = stack.api.start("Clone me", **options)
    wait_until(held.exists, "the clone to begin")

    stack.workers[0].kill()
    stack.add_worker()
    stack.api.act(stack.api.wait_for(session, "aborted"), "resume")

    session = stack.api.wait_for(session, "completed")
    assert purposes(session) == ["prepare", "prepare", "reply", "check"]
    assert session["check_state"] == "passed"
