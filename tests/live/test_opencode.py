"""Watches both real versions of opencode, with the lab as their provider. See docs/opencode.md."""

import pytest
from playwright.sync_api import expect

from tests.live.opencode import PASSWORD, Opencode, binary_of, is_isolated, run_isolated
from tests.support.client import attempts, parts, text_of
from tests.support.waiting import wait_until
from workers.lab import call, gate, http_error, reply, reset

pytestmark = pytest.mark.live


@pytest.mark.parametrize("generation", [1, 2])
def test_a_watched_server_is_shown_truly_and_can_be_driven(generation, request):
    binary_of(generation)
    if not is_isolated():
        run_isolated(request.node)
        return
    stack = request.getfixturevalue("new_stack")(env={"OPENCODE_PASSWORD": PASSWORD})
    server = Opencode(generation, stack)
    server.start()
    stack.up("--no-worker", "--watch", server.url)
    story = Story(stack, server, request.getfixturevalue("tabs"))
    story.a_dropped_stream_is_folded_and_its_call_did_not_run()
    story.approvals_are_answered_from_here()
    story.stop_tells_a_killed_command_from_one_that_never_began()
    story.a_kill_stops_the_spinning_and_a_restart_shows_the_turn_aborted()
    story.a_dropped_subagent_is_restarted_from_the_page()


class Story:
    def __init__(self, stack, server, tabs):
        self.stack, self.api, self.lab, self.server, self.tabs = (
            stack,
            stack.api,
            stack.lab,
            server,
            tabs,
        )

    def begin(self, prompt, *answers):
        self.lab.script(prompt, *answers)
        self.server.begin(prompt)
        listed = lambda: [s for s in self.api.get("/sessions")["items"] if s["title"] == prompt]  # noqa: E731
        return wait_until(listed, f"{prompt} to appear")[0]

    def shell(self, command):
        return call(self.server.shell, **self.server.command(command))

    def asking(self, session):
        found = self.api.wait_for(session, lambda s: s["attention"] == ["approval"])
        return parts(found, "tool")[-1]["id"]

    def a_dropped_stream_is_folded_and_its_call_did_not_run(self):
        append = self.shell("echo ran >> log")
        # opencode forgets what it has not handled when the reset comes, so that waits for it.
        cut = reply("Appending.", append, gate("cut", "in_tool_input"), reset("in_tool_input"))
        session = self.begin("case-drop", cut, reply("Appending.", append), reply("Done."))
        self.api.wait_for(session, lambda found: parts(found, "tool"))
        self.lab.release("cut")
        session = self.api.wait_for(session, "completed")
        assert [(a["state"], a["superseded"]) for a in attempts(session)] == [
            ("interrupted", True),
            ("completed", False),
            ("completed", False),
        ]
        assert [part["state"] for part in parts(session, "tool")] == ["not_run", "completed"]
        assert (self.server.workspace / "log").read_text() == "ran\n"

    def approvals_are_answered_from_here(self):
        yes, no = reply(self.shell("touch yes")), reply(self.shell("touch no"))
        session = self.begin("case-ask", yes, no, reply("Done."))
        self.api.post(f"/tool-calls/{self.asking(session)}/approve")
        self.api.post(f"/tool-calls/{self.asking(session)}/deny", reason="Leave it.")
        session = self.api.wait_for(session, "completed")
        assert [(p["state"], p["reason"], p["answered_by"]) for p in parts(session, "tool")] == [
            ("completed", None, "admin"),
            ("not_run", "denied", "admin"),
        ]
        assert [(self.server.workspace / name).exists() for name in ("yes", "no")] == [True, False]

    def stop_tells_a_killed_command_from_one_that_never_began(self):
        session = self.begin("case-stop", reply(self.shell("echo > began; sleep 300")))
        wait_until((self.server.workspace / "began").exists, "the command to begin")
        self.api.wait_for(session, lambda s: [p["state"] for p in parts(s, "tool")] == ["running"])
        assert self.api.act(session, "cancel")["status"] == "cancelled"
        self.lab.script("case-follow-up", reply(self.shell("touch never")))
        self.api.act(session, "turns", prompt="case-follow-up")
        self.asking(session)
        session = self.api.act(session, "cancel")
        assert [turn["state"] for turn in session["turns"]] == ["cancelled", "cancelled"]
        assert [part["state"] for part in parts(session, "tool")] == ["interrupted", "not_run"]

    def a_kill_stops_the_spinning_and_a_restart_shows_the_turn_aborted(self):
        # It outlives the server, so it ends once it is told to, or by itself.
        waits = self.shell("for _ in $(seq 300); do [ -e over ] && break; sleep 1; done")
        working = self.begin("case-command", reply(waits), reply("Went on."))
        self.api.wait_for(working, lambda s: [p["state"] for p in parts(s, "tool")] == ["running"])
        writing = self.begin("case-text", reply("Half a ", gate("never"), "thought."))
        page = self.tabs.open(self.stack, f"/sessions/{writing['id']}/")
        expect(page.get_by_text("Half a")).to_be_visible()
        expect(page.locator("[aria-busy=true]").first).to_be_visible()

        self.server.process.kill()
        (self.server.workspace / "over").touch()
        self.api.wait_for(writing, "unresponsive")
        expect(page.locator("[aria-busy=true]")).to_have_count(0)
        self.server.process.start()
        assert text_of(self.api.wait_for(writing, "aborted")) == "Half a "
        expect(page.locator("[data-kind=turn]")).to_have_attribute("data-state", "aborted")

        self.api.wait_for(working, "aborted")
        assert self.api.act(working, "resume")["trigger"] == "resume"
        working = self.api.wait_for(working, "completed")
        assert [attempt["state"] for attempt in attempts(working)] == ["aborted", "completed"]
        assert [part["state"] for part in parts(working, "tool")] == ["interrupted"]

    def a_dropped_subagent_is_restarted_from_the_page(self):
        cut = reply("Partial findings so far.", fault=reset("in_text"))
        self.lab.script("case-child", cut, http_error(400), reply("Twelve tables."))
        task = call(self.server.task, **self.server.delegation("Survey", "case-child"))
        session = self.begin("case-parent", reply(task), reply("It failed."), reply("Thanks."))
        session = self.api.wait_for(
            session, lambda s: (s["status"], s["attention"]) == ("completed", ["dropped_subagent"])
        )
        [dropped] = parts(session, "tool")
        assert dropped["state"] == "dropped"

        page = self.tabs.open(self.stack, f"/sessions/{session['id']}/")
        page.locator("[data-kind=tool]").get_by_text("Restart", exact=True).click()
        page.get_by_role("dialog").get_by_role("button", name="Restart").click()
        session = self.api.wait_for(session, lambda found: text_of(found).endswith("Thanks."))
        session = self.api.wait_for(session, "completed")
        assert [turn["trigger"] for turn in session["turns"]] == ["prompt", "subagent_result"]
        assert session["turns"][1]["prompt"].endswith("Twelve tables.")
        assert session["attention"] == []
        assert self.api.session(dropped["child_id"])["status"] == "completed"
        expect(page.get_by_text("Thanks.")).to_be_visible()
