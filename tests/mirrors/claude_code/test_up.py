"""`up --watch`, as a new user meets it."""

import shutil

import pytest
from playwright.sync_api import expect

from tests.mirrors.claude_code.homes import RECORDED
from tests.mirrors.claude_code.transcripts import Transcript
from tests.support.waiting import wait_until


@pytest.mark.slow
def test_both_tools_usual_folders_are_watched_and_the_command_can_be_copied(
    new_stack, tabs, tmp_path
):
    home = tmp_path / ".claude"
    for name in ("edits", "subagent-empty", "terminal", "cut-for-good"):
        shutil.copytree(RECORDED / name / "projects", home / "projects", dirs_exist_ok=True)
    killed = Transcript(home).prompt("Build it.").call(command="make")
    stack = new_stack(env={"HOME": tmp_path, "CLAUDE_CONFIG_DIR": None, "CODEX_HOME": None})
    assert stack.env["HOME"] == str(tmp_path)
    stack.up("--no-worker", "--watch", "claude-code", "--watch", "codex")
    wait_until(lambda: stack.query("Session.objects.count()") == 6, "the sessions")

    page = tabs.open(stack, permissions=["clipboard-read", "clipboard-write"])
    expect(page.locator("#watching")).to_contain_text(f"There is no folder {tmp_path}/.codex.")
    page.get_by_role("link", name="Build it.").first.click()
    page.wait_for_url("**/sessions/*/")
    # The page opens at its end, where the pinned heading covers what is above the timeline.
    expect(page.locator("#turns ~ * #command-to-copy")).to_be_in_viewport()
    page.get_by_role("button", name="Copy").click()
    copied = wait_until(lambda: page.evaluate("navigator.clipboard.readText()"), "the copy")
    assert copied == f"cd '{killed.workspace}' && claude --resume {killed.id}"
