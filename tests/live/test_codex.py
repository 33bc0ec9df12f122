"""Watches the real Codex, with the lab as its provider. See docs/codex.md."""

import os
import time
from pathlib import Path

import psutil
import pytest
from playwright.sync_api import expect

from tests.live.codex import Codex
from tests.live.codex_cases import CHILD, run
from tests.live.opencode import is_isolated, run_isolated
from tests.support.client import parts
from tests.support.waiting import wait_until
from workers.lab import http_error, namespaced_call, reply

pytestmark = pytest.mark.live

VARIABLE = "TURNWATCH_TEST_CODEX"


def test_codex_is_watched_killed_and_resumed_from_the_page(request):
    binary = Path(os.environ.get(VARIABLE, ""))
    if not binary.is_file():
        pytest.skip(f"{VARIABLE} does not name a Codex binary")
    if not is_isolated():
        run_isolated(request.node)
        return
    stack = request.getfixturevalue("new_stack")()
    codex = Codex(str(binary.resolve()), stack.path / "home", stack.workspace(), stack.lab)
    stack.env["HOME"] = codex.env["HOME"]
    stack.env.pop("CODEX_HOME", None)
    command = ["env", "-i", *(f"{name}={value}" for name, value in codex.env.items()), codex.binary]
    stack.configure(watch=[{"name": "codex", "kind": "codex", "command": command}])
    stack.up("--no-worker")
    tabs = request.getfixturevalue("tabs")
    a_kill_shows_as_aborted_and_resume_goes_on_once(stack, codex, tabs)
    a_dropped_subagent_is_flagged_on_its_parent(stack, codex)


def session_titled(stack, title):
    def listed():
        return [each for each in stack.api.get("/sessions")["items"] if each["title"] == title]

    return wait_until(listed, f"{title} to appear")[0]


def a_kill_shows_as_aborted_and_resume_goes_on_once(stack, codex, tabs):
    log = codex.workspace / "log"
    stack.lab.script("case-kill", reply(run("echo ran >> log; sleep 300")))
    process = codex.start("case-kill")
    session = session_titled(stack, "case-kill")
    page = tabs.open(stack, f"/sessions/{session['id']}/")
    wait_until(log.exists, "the command")
    expect(page.locator("[data-kind=tool]")).to_contain_text("Running")
    resume = f"/sessions/{session['id']}/resume"
    assert stack.api.request("POST", resume, json={}).status_code == 409

    for each in (process, *psutil.Process(process.pid).children(recursive=True)):
        each.kill()
    killed_at = time.monotonic()
    process.wait()
    expect(page.locator("#verdict")).to_have_attribute("data-status", "aborted")
    print(f"Aborted on the page {time.monotonic() - killed_at:.1f} s after the kill.")
    expect(page.locator("[data-kind=tool]")).to_contain_text("outcome unknown")

    codex.configure(model="another-model")
    script = stack.lab.script("Your last turn was cut off", reply("It had run."))
    page.locator("#verdict").get_by_role("button", name="Resume").click()
    page.get_by_role("dialog").get_by_role("button", name="Resume").click()
    expect(page.get_by_text("It had run.")).to_be_visible()
    session = stack.api.wait_for(session, "completed")
    assert [turn["trigger"] for turn in session["turns"]] == ["prompt", "resume"]
    assert stack.api.request("POST", resume, json={}).status_code == 409
    assert (len(script.requests), log.read_text()) == (1, "ran\n")
    assert script.requests[0].body["model"] == "lab-model"
    codex.configure()


def a_dropped_subagent_is_flagged_on_its_parent(stack, codex):
    def wait(seen):
        child = seen.results[-1].text.split('"')[3]
        return reply(namespaced_call("multi_agent_v1", "wait_agent", targets=[child]))

    codex.configure(websocket=True)
    stack.lab.script(CHILD, http_error(400))
    spawn = namespaced_call("multi_agent_v1", "spawn_agent", message=CHILD)
    stack.lab.script("case-drop", reply(spawn), wait, reply("It failed."))
    process = codex.start("case-drop")
    child = session_titled(stack, CHILD)
    parent = stack.api.wait_for(session_titled(stack, "case-drop"), "completed")
    call = parts(parent, "tool")[0]
    assert (call["state"], call["child_id"]) == ("dropped", child["id"])
    assert parent["attention"] == ["dropped_subagent"]
    assert process.wait() == 0
    assert stack.lab.requests[-1].transport == "websocket"
