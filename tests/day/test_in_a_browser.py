"""An evening of queueing and a morning of review, as each role has them."""

import re
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.pages.browsing import button, watch
from tests.pages.test_accessibility import faults
from tests.review.repositories import git, make_repository
from tests.stories.props import unique
from tests.support.client import MODEL
from workers.lab import call, gate, http_error, reply

pytestmark = pytest.mark.slow
ROLES = ["viewer", "operator", "admin"]
MARKUP = "<img src=x onerror=alert(1)>"


def writes(stack, name, *first):
    prompt = unique(f"Write {name} {MARKUP}")
    step = reply(*first, call("shell", command=f"echo {name} > {name}.txt"))
    stack.lab.steps(prompt, step, reply(f"Wrote {name}."))
    return prompt


def confirm(page, name):
    control = button(page.get_by_role("dialog"), name)
    expect(control).to_be_focused()
    expect(control).to_be_enabled()
    page.keyboard.press("Enter")
    expect(page.get_by_role("dialog")).to_be_hidden()


@pytest.mark.parametrize("role", ["operator", "admin"])
def test_a_pasted_list_is_queued_as_a_chain_which_a_failure_holds_up(stack, tabs, role):
    source, held, doomed = make_repository(stack.workspace()), unique("held"), unique("Fail")
    stack.lab.steps(doomed, http_error(401))
    prompts = [writes(stack, "one", gate(held)), doomed, writes(stack, "three")]
    page = watch(tabs, stack, "/sessions/new/", role=role)
    page.get_by_label("Prompt").fill("".join(f"- {prompt}\n" for prompt in prompts))
    button(page, "Make each line a task").click()
    page.reload()
    expect(page.get_by_label("Task 3")).to_have_value(prompts[2])
    page.get_by_label("One after another").check()
    page.get_by_label("Workspace").fill(str(source))
    page.locator("#id_model").fill(MODEL)
    page.get_by_text("More options").click()
    page.get_by_label("Commands and edits").select_option("auto")
    assert faults(page) == []

    button(page, "Start 3 sessions").dblclick()

    expect(page.get_by_text("Queued 3 sessions, one after another.")).to_be_visible()
    page.get_by_label("Project").select_option(str(source))
    expect(page.locator("#active li")).to_have_count(3)
    expect(page.locator("#active li").nth(1)).to_contain_text("which is running")
    last = stack.api.get("/sessions", workspace=str(source))["items"][0]
    onlooker = watch(tabs, stack, last, role="viewer")
    expect(onlooker.locator(".awaited")).to_contain_text("That one is waiting")
    stack.lab.release(held)
    expect(onlooker.locator(".awaited")).to_contain_text("That one failed")
    expect(onlooker.locator("#verdict button, #verdict a.button")).to_have_count(0)
    button(page.locator("#needs"), "Start now").click()
    expect(page.locator("#ready")).to_contain_text("Wrote three.")

    page.goto(f"/sessions/{last['id']}/")
    page.get_by_role("link", name="Run again").click()
    button(page, "Start session").click()
    expect(page.locator(".prose")).to_have_text("Wrote three.")
    assert last["id"] not in page.url


def test_a_viewer_is_offered_no_evening(stack, tabs):
    tabs.allow("403")
    page = watch(tabs, stack, "/sessions/", role="viewer")
    expect(page.get_by_role("link", name="New session")).to_have_count(0)
    assert page.goto("/sessions/new/").status == 403


@pytest.mark.parametrize("role", ROLES)
def test_the_morning_needs_only_the_keyboard(stack, tabs, role):
    source = make_repository(stack.workspace())
    for name in ("one", "two", "three"):
        stack.api.run(writes(stack, name), workspace=source, isolation="branch", check="true")
    narrowed = f"/?project={source}"
    page = watch(tabs, stack, narrowed, role=role, timezone_id="Asia/Kathmandu")
    rows = page.locator(".row.ready")
    expect(rows).to_have_count(3)
    expect(page.locator("#tally a").nth(3)).to_have_text("3 done today")
    expect(page.locator("#tally a").nth(3)).to_have_attribute("title", re.compile("Asia/Kat"))
    assert faults(page) == []

    for key in "jjka":
        page.keyboard.press(key)
    if role == "viewer":
        page.keyboard.press("r")
        expect(page.locator("#round")).to_contain_text("2 more")
        expect(page.locator("#connection")).to_have_text("live")
        page.keyboard.press("n")
        expect(page.locator("#file-list")).to_contain_text("two.txt")
        assert git(source, "branch", "--format=%(refname:short)") == "main"
        return
    confirm(page, "Keep")
    expect(rows).to_have_count(2)
    expect(rows.first.get_by_role("link", name="Review")).to_be_focused()
    page.keyboard.press("r")
    for name, key, verb in (("two", "d", "Discard"), ("three", "a", "Keep")):
        expect(page.locator("#file-list")).to_contain_text(f"{name}.txt")
        expect(page.locator("#connection")).to_have_text("live")
        page.keyboard.press(key)
        confirm(page, verb)
    expect(page.locator("#recent li")).to_have_count(3)
    expect(page.locator("#toast")).to_contain_text(f"{MARKUP}")
    assert len(git(source, "branch").splitlines()) == 3

    page.goto(f"/insights{narrowed}")
    page.get_by_role("link", name="66% kept: 2 of 3").click()
    expect(page.locator("#work li")).to_have_count(2)
    assert faults(page) == []
    assert page.locator("main img").count() == 0


def test_a_row_stops_reading_checked_when_the_reader_returns_from_editing_its_files(stack, tabs):
    source = make_repository(stack.workspace())
    done = stack.api.run(writes(stack, "one"), workspace=source, isolation="branch", check="true")
    Path(done["workspace"], "one.txt").write_text("by hand")
    page = watch(tabs, stack, f"/?project={source}", role="viewer")
    expect(page.locator(".row.ready")).to_contain_text("Check is stale")

    done = stack.api.run(writes(stack, "two"), workspace=source, isolation="branch", check="true")
    expect(page.locator(".row.ready").last).to_contain_text("Checked")
    Path(done["workspace"], "two.txt").write_text("by hand")
    page.evaluate("dispatchEvent(new Event('focus'))")
    expect(page.locator(".row.ready").last).to_contain_text("Check is stale")


def test_an_admins_navigation_is_whole_on_a_phone(stack, tabs):
    page = watch(tabs, stack, viewport={"width": 390, "height": 844})
    links = page.get_by_role("navigation", name="Main").get_by_role("link")
    boxes = [link.bounding_box() for link in links.all()]
    assert max(box["x"] + box["width"] for box in boxes) <= 390
    assert len({box["y"] for box in boxes}) == 1
