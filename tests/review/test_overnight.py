"""Through real processes, as a team would leave them."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import requests

from sessions_app import sandbox
from tests.review.repositories import changed_on, contents, git, make_repository, write
from tests.support.client import parts, text_of
from tests.support.stack import MODELS
from tests.support.waiting import wait_until
from workers.lab import call, gate, reasoning, reply

COMMANDS = {
    "commit all": "echo 1 > one.txt && git add -A && git commit -qm One && echo 1 > rest.txt",
    "switch branch": "git switch -qc other && echo 2 > src/c.txt && git commit -qam Two",
    "edit theirs": "echo 3 > a.txt",
    "wreck it": "git rm -qr . && git commit -qm Gone && ! git push origin HEAD:main",
    "get killed": "echo 5 > half.txt && echo 5 > b.txt && touch .git/started && sleep 600",
}


def test_five_sessions_share_a_repository_with_uncommitted_edits_through_a_kill(new_stack):
    stack = new_stack().start()
    api, source = stack.api, make_repository(stack.workspace())
    write(source, {"a.txt": "the person's edit\n", "notes.txt": "untracked\n", ".env": "KEY=1\n"})
    git(source, "add", "notes.txt")
    theirs = contents(source), git(source, "status", "--porcelain")
    start = git(source, "rev-parse", "main")

    for prompt, command in COMMANDS.items():
        stack.lab.steps(
            prompt, reply(gate("all five"), call("shell", command=command)), reply("Done.")
        )
    options = {"workspace": source, "isolation": "branch", "copy": [".env"]}
    sessions = [api.start(prompt, **options) for prompt in COMMANDS]
    for session in sessions:
        api.wait_for(session, lambda found: found["turns"][0]["attempts"][1:])
    stack.lab.release("all five")
    committed, switched, edited, wrecked, killed = sessions
    for session in sessions[:-1]:
        assert parts(api.wait_for(session, "completed"), "tool")[-1]["exit_code"] == 0
    wait_until(Path(killed["workspace"], ".git/started").exists, "the command to be half done")
    stack.workers[0].kill()
    stack.add_worker()

    cut = parts(api.wait_for(killed, lambda found: parts(found, "tool")[-1]["changes"]), "tool")[-1]
    assert cut["state"] == "interrupted"
    assert [change["path"] for change in cut["changes"]] == ["b.txt", "half.txt"]
    api.act(killed, "resume")
    api.wait_for(killed, "completed")
    assert (contents(source), git(source, "status", "--porcelain")) == theirs
    assert git(source, "branch", "--format=%(refname:short) %(objectname)") == f"main {start}"

    refused = api.request("POST", f"/sessions/{edited['id']}/keep", json={"merge": True})
    assert (refused.status_code, "a.txt" in refused.json()["detail"]) == (409, True)
    with ThreadPoolExecutor() as pool:
        at_once = (committed, killed, committed)
        *kept, repeat = pool.map(lambda session: api.act(session, "keep", merge=True), at_once)
    assert repeat == kept[0]
    kept += [api.act(session, "keep") for session in (switched, edited)]
    assert api.act(wrecked, "discard")["review"] == "discarded"

    assert [changed_on(source, each["branch"], since=start) for each in kept] == [
        *(["one.txt", "rest.txt"], ["b.txt", "half.txt"], ["src/c.txt"], ["a.txt"])
    ]
    merged = {"one.txt": b"1\n", "rest.txt": b"1\n", "b.txt": b"5\n", "half.txt": b"5\n"}
    assert changed_on(source, "main", since=start) == sorted(merged)
    assert contents(source) == theirs[0] | {name: (data, False) for name, data in merged.items()}
    assert git(source, "status", "--porcelain") == theirs[1]
    assert not Path(wrecked["workspace"]).exists()
    assert len(api.get(f"/sessions/{wrecked['id']}/changes")["files"]) == 4
    assert api.get("/sessions", review="open")["items"] == []


@pytest.mark.slow
def test_a_workers_sweeper_finishes_the_keep_of_a_web_that_was_killed(new_stack, tmp_path):
    wrapper = tmp_path / "git"
    wrapper.write_text(
        f'#!/bin/sh\n{shutil.which("git")} "$@" || exit\n'
        'case "$*" in *"turnwatch: keep"*) kill -9 $PPID;; esac\n'
    )
    wrapper.chmod(0o755)
    stack = new_stack(env={"PATH": f"{tmp_path}:{os.environ['PATH']}"}).start()
    source = make_repository(stack.workspace())
    stack.lab.steps("edit", reply(call("shell", command="echo mine > a.txt")), reply("Done."))
    session = stack.api.run("edit", workspace=source, isolation="branch")

    with pytest.raises(requests.ConnectionError):
        stack.api.act(session, "keep", merge=True)

    wait_until(lambda: stack.query("Session.objects.get().review") == "kept", "the sweeper")
    assert (source / "a.txt").read_text() == "mine\n"
    assert git(source, "status", "--porcelain") == ""
    assert git(source, "rev-list", "--count", "main") == "2"


@pytest.mark.slow
def test_a_fork_makes_a_valid_request_on_every_protocol(stack):
    source = make_repository(stack.workspace())
    first = reply(reasoning("Hm."), call("shell", command="echo 1 > a.txt"))
    second = reply(call("shell", command="echo 2 >> a.txt"), call("read", path="a.txt"))
    stack.lab.steps("fork me", first, second, reply("Done."))
    stack.lab.script("another way", reply("Another way."))
    original = stack.api.run("fork me", MODELS[0], workspace=source, isolation="branch")
    step = {"attempt_id": original["turns"][0]["attempts"][2]["id"]}

    forks = [stack.api.act(original, "fork", model=model, **step) for model in MODELS]
    prompted = stack.api.act(original, "fork", prompt="Go another way.", **step)

    for fork in map(stack.api.settled, forks):
        assert (fork["status"], text_of(fork)) == ("completed", "Done."), fork["model"]
        assert Path(fork["workspace"], "a.txt").read_text() == "1\n2\n"
    assert text_of(stack.api.settled(prompted)) == "Another way."
    assert Path(prompted["workspace"], "a.txt").read_text() == "1\n"


@pytest.mark.slow
def test_a_sandboxed_agent_commits_in_a_subfolder_and_cannot_reach_the_source(stack):
    if why_not := sandbox.unavailable():
        pytest.skip(why_not)
    source = make_repository(stack.workspace())
    command = f"echo mine > ../a.txt && git commit -qam Mine && ! git -C {source} branch taken"
    stack.lab.steps("commit confined", reply(call("shell", command=command)), reply("Done."))
    options = {"workspace": source / "src", "isolation": "branch", "sandbox": "on"}

    session = stack.api.run("commit confined", **options)

    assert parts(session, "tool")[-1]["exit_code"] == 0, parts(session, "tool")[-1]["output"]
    kept = stack.api.act(session, "keep")
    assert git(source, "log", "--format=%s", kept["branch"]).splitlines() == ["Mine", "Begin"]
