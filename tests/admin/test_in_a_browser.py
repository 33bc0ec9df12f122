import json

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from tests.support.client import attempts
from tests.support.waiting import wait_until
from workers.lab import MODEL, call, gate, reply, reset

MARKUP = "<img src=x onerror=alert(1)>"
SERIOUS = ("serious", "critical")
# To preload an imported stylesheet, axe adds an inline one, which the CSP reports.
AXE_OPTIONS = {"resultTypes": ["violations"], "preload": False}


def interrupted(stack, marker, provider="anthropic"):
    cut = reply(f"Building {MARKUP}", call("shell", command="make"), fault=reset("in_tool_input"))
    stack.lab.script(marker, cut, reply("Done."))
    return stack.api.run(marker, f"{provider}/{MODEL}", title=f"{marker} {MARKUP}")


@pytest.mark.slow
def test_an_admin_goes_from_a_search_to_the_break_in_the_stream_and_resumes(stack, tabs):
    session = interrupted(stack, "inspected", "bedrock")
    page = tabs.open(stack, "/admin/sessions_app/session/")
    page.get_by_role("textbox", name="Search sessions").fill("inspected")
    page.keyboard.press("Enter")
    page.wait_for_url("**q=inspected")
    for link in (f"inspected {MARKUP}", "prompt turn", "Step 1, attempt 1", "raw frames"):
        page.locator("#content").get_by_role("link", name=link).first.click()
        expect(page.locator("img[src=x]")).to_have_count(0)
    expect(page.get_by_role("region", name="Stored")).to_contain_text(f"Building {MARKUP}")
    expect(page.get_by_role("region", name="Sent")).to_contain_text('"text": "inspected"')
    received = page.get_by_role("region", name="Received")
    expect(received).to_contain_text(":event-type: contentBlockDelta")
    expect(received).to_contain_text("The stream broke here")

    page.get_by_role("link", name="Session", exact=True).click()
    with page.expect_download() as download:
        page.get_by_role("button", name="Export").click()
    assert json.loads(download.value.path().read_text())["sessions"][0]["id"] == session["id"]
    page.get_by_role("button", name="Resume").click()
    expect(page.get_by_text("Resumed 1 session.")).to_be_visible()
    assert stack.api.settled(session)["status"] == "completed"


@pytest.mark.slow
def test_a_parent_that_is_ticked_with_its_running_children_stops_and_never_wakes(stack, tabs):
    names = ("bulkstop first", "bulkstop second")
    children = [stack.lab.script(name, reply("Busy", gate(name), ".")) for name in names]
    tasks = (call("task", description=name, prompt=name) for name in names)
    parent = stack.lab.steps("bulkstop parent", reply(*tasks), reply("Woken."))
    session = stack.api.start("bulkstop parent")
    wait_until(lambda: all(child.requests for child in children), "both children to be at work")
    page = tabs.open(stack, "/admin/sessions_app/session/?q=bulkstop")

    page.locator("#action-toggle").check()
    page.locator("select[name=action]").select_option(label="Stop, with subagents")
    page.locator("button[name=index]").click()

    expect(page.get_by_text("Stopped 3 sessions.")).to_be_visible()
    tree = "Session.objects.filter(root=root).values_list('state', 'needs_person')"
    assert stack.query(tree, root=session["id"]) == [["cancelled", False]] * 3
    woken = "Event.objects.filter(session=root, type='turn.queued').exists()"
    assert (stack.query(woken, root=session["id"]), len(parent.requests)) == (False, 1)


@pytest.mark.slow
def test_axe_finds_nothing_serious_in_either_theme(stack, tabs):
    session = interrupted(stack, "accessible-admin")
    attempt = f"/admin/sessions_app/attempt/{attempts(session)[0]['id']}"
    page, found = tabs.open(stack, "/admin/"), []
    for path in (
        f"/admin/sessions_app/session/?q={session['id']}",
        f"{attempt}/change/",
        f"{attempt}/capture/",
        "/account/",
        "/api/v1/docs",
    ):
        # Only colours differ between the themes.
        for theme, rules in (
            ("light", {}),
            ("dark", {"runOnly": ["color-contrast", "link-in-text-block"]}),
        ):
            page.emulate_media(color_scheme=theme)
            page.goto(path)  # After the switch, or links would still be fading to their colour.
            violations = Axe().run(page, options=AXE_OPTIONS | rules).response["violations"]
            found += [(path, theme, v["id"]) for v in violations if v["impact"] in SERIOUS]
    assert found == []
