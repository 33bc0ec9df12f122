"""From a new installation to working sessions, with no restart."""

import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.pages.browsing import button, watch
from tests.pages.test_accessibility import OPEN_FOLDS, faults
from tests.support.waiting import wait_until
from workers.lab import Rules, call, gate, reply

pytestmark = pytest.mark.slow

KEY = "sk-test-0123456789abcdef"
RECORDED = Path(__file__).parents[1] / "mirrors"


@pytest.fixture
def fresh(new_stack):
    stack = new_stack(runner={"lease_seconds": 30})
    stack.configure(providers={})
    shutil.copytree(RECORDED / "claude_code/recorded/subagent", stack.home / ".claude")
    shutil.copytree(RECORDED / "codex/recorded/subagent", stack.home / ".codex/sessions")
    return stack.start()


def offers(page):
    return page.locator("#welcome :is(button, a.button)")


def test_the_first_visit_of_each_role_and_watching_what_was_found(fresh, tabs):
    viewer, operator, admin = (watch(tabs, fresh, role=r) for r in ("viewer", "operator", "admin"))
    expect(offers(viewer)).to_have_count(0)
    expect(offers(operator)).to_have_text(["Run the demo"])
    expect(offers(admin)).to_have_text(
        ["Watch Claude Code", "Watch Codex", "Add a provider", "Run the demo"]
    )
    expect(viewer.locator("#welcome")).to_contain_text("An admin can start watching.")
    expect(viewer.locator("#welcome")).not_to_contain_text(str(fresh.home))
    assert faults(viewer) + faults(operator) + faults(admin) == []

    button(admin, "Watch Claude Code").click()
    expect(viewer.locator("#trust")).to_contain_text("watching claude-code")
    expect(viewer.locator(".hero")).to_have_count(0)

    admin.get_by_role("link", name="Settings").click()
    button(admin, "Watch a folder or server").click()
    admin.get_by_label("Tool", exact=True).select_option("codex")
    assert faults(admin) == []
    button(admin, "Watch").click()
    expect(admin.locator("#watches")).to_contain_text("Watching Codex in")
    button(admin.get_by_role("group", name="claude-code"), "Stop watching").click()
    expect(viewer.locator("#trust")).not_to_contain_text("claude-code")
    held = "list(WatchedServer.objects.exclude(holder='').values_list('name', flat=True))"
    wait_until(lambda: fresh.query(held) == ["codex"], "the watcher to let go")

    button(admin, "Run the demo").click()
    wait_until(lambda: fresh.query("Session.objects.filter(source='native').count()"), "the demo")


def test_a_provider_is_added_tested_used_and_removed_under_a_running_turn(fresh, tabs):
    page = watch(tabs, fresh)
    page.get_by_role("link", name="Add a provider").click()
    page.get_by_label("Provider", exact=True).select_option("openai-chat")
    page.get_by_label("Address").fill(fresh.lab.provider(rules=Rules(key=KEY)).base_url)
    page.get_by_label("API key").fill("a-wrong-key")
    found = faults(page)
    button(page, "Connect").click()
    expect(page.locator("main")).to_contain_text("did not accept the key")

    page.get_by_label("API key").fill(KEY)
    button(page, "Save the connection").click()
    page.get_by_label("simulated", exact=True).check()
    fresh.lab.script("Say OK.", reply("OK"), reply("OK"), reply("OK"))
    button(page, "Save and test").click()
    expect(page.get_by_role("region", name="Test")).to_contain_text("simulated answered.")
    expect(page.get_by_label("simulated", exact=True)).to_have_count(1)
    found += faults(page)

    page.goto("/settings/")
    expect(page.locator("#diagnoses")).to_contain_text("is in force")
    button(page, "Test").click()
    expect(page.locator("#providers")).to_contain_text("simulated answered.")
    button(page, "Check providers and MCP too").click()
    expect(page.locator("#diagnoses")).to_contain_text("Provider local")

    snoop = call("shell", command=f"env; cat {fresh.path}/copy.toml")
    fresh.lab.steps("look around", reply(gate("removed"), snoop), reply("Done."))
    session = fresh.api.start("look around", model="local/simulated")
    fresh.lab.wait_at("removed")
    file = fresh.folder.path / "turnwatch.toml"
    (fresh.path / "copy.toml").write_text(file.read_text())
    button(page, "Remove").click()
    button(page.get_by_role("dialog"), "Remove").click()
    expect(page.locator("#providers")).to_contain_text("There is none yet")

    file.write_text(file.read_text() + '\n[profiles.night]\ncheck = "make test"\n')
    expect(page.locator("#profiles h3")).to_have_text("night")
    lines = file.read_text().count("\n")
    file.write_text(file.read_text() + "chekc = 1\n")
    expect(page.locator("#file")).to_contain_text(f"on line {lines + 1}")
    expect(page.locator("#profiles h3")).to_have_text("night")
    page.evaluate(OPEN_FOLDS)
    found += faults(page)

    fresh.lab.release("removed")
    assert fresh.api.settled(session)["status"] == "completed"
    export = fresh.api.request("GET", f"/sessions/{session['id']}/export").text
    assert ("api_key_sealed" in export, KEY in export + fresh.logs()) == (True, False)
    assert found == []
    fresh.configure()  # The audit is a new process, which needs a good file.
