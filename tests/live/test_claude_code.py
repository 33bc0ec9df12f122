"""Watches the real Claude Code, with the lab as its provider. See docs/claude-code.md."""

import time

import pytest
from playwright.sync_api import expect

from tests.live.claude_code import ClaudeCode, binary
from tests.live.opencode import is_isolated, run_isolated
from tests.support.client import parts, text_of
from tests.support.waiting import wait_until
from workers.lab import call, http_error, reply

pytestmark = pytest.mark.live

PHONE = {"width": 390, "height": 800}


def test_claude_code_is_watched_resumed_and_answered_from_the_page(request):
    binary()
    if not is_isolated():
        run_isolated(request.node)
        return
    stack = request.getfixturevalue("new_stack")()
    claude = ClaudeCode(stack)
    stack.env["HOME"] = str(claude.home)
    stack.env.pop("CLAUDE_CONFIG_DIR", None)
    stack.configure(watch=[{"name": "claude", "kind": "claude-code", "command": claude.command}])
    stack.up("--no-worker")
    story = Story(stack, claude, request.getfixturevalue("tabs"))
    story.a_kill_shows_as_aborted_and_resume_goes_on_once()
    story.a_dropped_subagent_is_restarted_through_its_parent()
    stack.cli("hook", "install")
    story.calls_are_approved_and_denied_on_a_phone()
    story.a_terminal_and_the_page_can_both_answer()
    story.with_turnwatch_down_it_asks_as_it_always_did()
    stack.cli("hook", "remove")
    assert not (claude.folder / "settings.json").exists()


class Story:
    def __init__(self, stack, claude, tabs):
        self.stack, self.api, self.lab = stack, stack.api, stack.lab
        self.claude, self.tabs = claude, tabs

    def find(self, prompt):
        def listed():
            return [each for each in self.api.get("/sessions")["items"] if each["title"] == prompt]

        return wait_until(listed, f"{prompt} to appear")[0]

    def page_of(self, session, **options):
        return self.tabs.open(self.stack, f"/sessions/{session['id']}/", **options)

    def written(self, name):
        path = self.claude.workspace / name
        return path.read_text() if path.exists() else ""

    def a_kill_shows_as_aborted_and_resume_goes_on_once(self):
        self.lab.script("case-kill", reply(call("Bash", command="echo ran >> log; sleep 300")))
        process = self.claude.run("case-kill")
        session = self.find("case-kill")
        page = self.page_of(session)
        wait_until(lambda: self.written("log"), "the command")
        expect(page.locator("[data-kind=tool]")).to_contain_text("Running")

        process.kill()
        killed_at = time.monotonic()
        expect(page.locator("#verdict")).to_have_attribute("data-status", "aborted")
        print(f"Aborted on the page {time.monotonic() - killed_at:.1f} s after the kill.")
        expect(page.locator("[data-kind=tool]")).to_contain_text("outcome unknown")

        script = self.lab.script("Your last turn was cut off", reply("It had run."))
        page.locator("#verdict").get_by_role("button", name="Resume").click()
        page.get_by_role("dialog").get_by_role("button", name="Resume").click()
        expect(page.get_by_text("It had run.")).to_be_visible()
        session = self.api.wait_for(session, "completed")
        assert [turn["trigger"] for turn in session["turns"]] == ["prompt", "resume"]
        assert (
            self.api.request("POST", f"/sessions/{session['id']}/resume", json={}).status_code
            == 409
        )
        assert (self.written("log"), len(script.requests)) == ("ran\n", 1)

    def a_dropped_subagent_is_restarted_through_its_parent(self):
        task = {"description": "Survey", "prompt": "case-child", "run_in_background": False}
        self.lab.script("case-parent", reply(call("Agent", **task)), reply("It failed."))
        self.lab.script("case-child", http_error(400))
        self.claude.run("case-parent").wait()
        session = self.api.wait_for(self.find("case-parent"), "completed")
        assert session["attention"] == ["dropped_subagent"]
        child = parts(session, "tool")[0]["child_id"]

        agent = self.stack.query("Session.objects.get(pk=pk).external_id", pk=child).split(":")[1]
        message = call("SendMessage", to=agent, message="case-again", summary="Go on")
        self.lab.script("These subagents ended", reply(message), reply("Asked."), reply("Thanks."))
        self.lab.script("case-again", reply("Twelve tables."))
        page = self.page_of(session)
        page.locator("#verdict").get_by_role("button", name="Restart it").click()
        page.get_by_role("dialog").get_by_role("button", name="Restart").click()
        assert text_of(self.api.wait_for(child, "completed")) == "Twelve tables."
        self.api.wait_for(session, lambda s: (s["status"], s["attention"]) == ("completed", []))

    def calls_are_approved_and_denied_on_a_phone(self):
        write = call("Write", file_path="notes.txt", content="approved\n")
        remove = call("Bash", command="rm notes.txt", description="Tidy up")
        script = self.lab.script("case-ask", reply(write), reply(remove), reply("Left it."))
        process = self.claude.run("case-ask", allowed="Read")
        session = self.api.wait_for(self.find("case-ask"), lambda s: s["attention"] == ["approval"])
        page = self.page_of(session, viewport=PHONE)
        expect(page.locator("[data-kind=tool]")).to_contain_text("+approved")
        page.get_by_role("button", name="Approve").click()

        asking = page.locator("[data-kind=tool]", has_text="rm notes.txt")
        asking.get_by_label("Reason for the model").fill("Keep it.")
        asking.get_by_role("button", name="Deny").click()
        process.wait()
        session = self.api.wait_for(session, "completed")
        assert [(part["state"], part["reason"]) for part in parts(session, "tool")] == [
            ("completed", None),
            ("not_run", "denied"),
        ]
        assert self.written("notes.txt") == "approved\n"
        assert "Keep it." in script.requests[-1].results[-1].text

    def a_terminal_and_the_page_can_both_answer(self):
        first, second = (reply(call("Bash", command=f"echo {n} >> both")) for n in (1, 2))
        self.lab.script("case-both", first, second, reply("Done."), summary=http_error(400))
        with self.claude.run_in_a_terminal("case-both") as process:
            try:
                self.claude.wait_for_dialog()
                page = self.page_of(session := self.find("case-both"))
                expect(page.get_by_role("button", name="Approve")).to_be_visible()
                self.claude.press_enter()
                asking = page.locator("[data-kind=tool]", has_text="echo 2")
                asking.get_by_role("button", name="Always").click()
                self.api.wait_for(session, "completed")
            finally:
                process.kill()
        assert self.written("both") == "1\n2\n"
        left = "ApprovalRequest.objects.count()"
        wait_until(lambda: self.stack.query(left) == 0, "the hook's requests to end")

    def with_turnwatch_down_it_asks_as_it_always_did(self):
        self.stack.supervisor.stop()
        self.tabs.allow()
        command = reply(call("Bash", command="echo asked >> down"))
        self.lab.script("case-down", command, reply("Done."), summary=http_error(400))
        with self.claude.run_in_a_terminal("case-down") as process:
            try:
                self.claude.wait_for_dialog()
                assert not self.written("down")
                wait_until(lambda: self.claude.press_enter() or self.written("down"), "the command")
            finally:
                process.kill()
