"""A real model uses the tools, and a person approves in a real browser."""

import pytest
from playwright.sync_api import expect

from tests.stories.props import card, path_of, watch
from tests.support.client import parts

pytestmark = pytest.mark.live

# A small model on two cores reads about 26 tokens a second, and says nothing meanwhile.
PATIENCE_SECONDS = 600
PATIENT_RUNNER = {
    "lease_seconds": 60,
    "idle_timeout_seconds": PATIENCE_SECONDS,
    "stalled_seconds": PATIENCE_SECONDS,
}


def test_a_real_model_reads_writes_and_runs_a_command(new_stack, tabs, live_provider, live_model):
    stack = new_stack(providers={"live": live_provider(120)}, runner=PATIENT_RUNNER).up()
    workspace = stack.workspace()
    (workspace / "notes.txt").write_text("The password is marzipan.\n")

    def order(prompt, tool, shown_for_approval=None):
        session = stack.api.start(
            prompt, f"live/{live_model}", workspace=workspace, approvals="ask"
        )
        page = watch(tabs, stack, path_of(session))
        if shown_for_approval:
            waiting = card(page, "tool", "awaiting_approval")
            expect(waiting).to_contain_text(shown_for_approval, timeout=PATIENCE_SECONDS * 1000)
            assert {path.name for path in workspace.iterdir()} == files_before
            waiting.get_by_role("button", name="Approve", exact=True).click()
        expect(card(page, "turn", "completed")).to_be_visible(timeout=PATIENCE_SECONDS * 1000)
        print(page.locator("#turns").inner_text())
        made = parts(stack.api.session(session), "tool")[0]
        assert (made["name"], made["state"]) == (tool, "completed")
        return made

    assert "marzipan" in order("Read the file notes.txt.", "read")["output"]

    files_before = {"notes.txt"}
    order("Write the text hello to the file out.txt.", "write", "hello")
    assert (workspace / "out.txt").read_text().strip() == "hello"

    files_before = {"notes.txt", "out.txt"}
    order("Run the shell command: touch ran.txt", "shell", "touch ran.txt")
    assert (workspace / "ran.txt").exists()
