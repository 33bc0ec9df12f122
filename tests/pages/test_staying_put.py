"""In Chromium: nothing that a reader typed or was reading moves or is lost."""

import pytest
from playwright.sync_api import expect

from tests.pages.browsing import button, watch
from tests.support.waiting import wait_until
from workers.lab import call, reasoning, reply, text

LINES = "".join(f"Line {n}.\n\n" for n in range(80))


def finished(stack, marker):
    stack.lab.steps(
        marker,
        reply(reasoning("Musing."), call("shell", command="seq 30")),
        reply(text(LINES)),
    )
    return stack.api.run(marker)


def scroll_up_to(page, words):
    line = page.get_by_text(words, exact=True)
    line.evaluate("line => line.scrollIntoView({ block: 'center' })")
    expect(button(page, "Latest")).to_be_visible()
    return line


@pytest.mark.slow
def test_the_header_stays_in_two_lines_and_the_waterfall_scrolls_away(stack, tabs):
    session = finished(stack, "put-header, under a title that is far too long for its place " * 2)
    page = watch(tabs, stack, session)
    header, waterfall = page.locator(".pinned"), page.locator("#waterfall")
    # A line is as high as a tab. Two, with their margins, are well short of three.
    line = page.get_by_role("link", name="Timeline").bounding_box()["height"]

    for width in (1920, 1280, 1024):
        page.set_viewport_size({"width": width, "height": 720})
        page.evaluate("scrollTo(0, 0)")
        expect(waterfall).to_be_in_viewport()
        scroll_up_to(page, "Line 30.")

        expect(waterfall).not_to_be_in_viewport()
        expect(header).to_be_in_viewport(ratio=1)
        assert header.bounding_box()["height"] < 2.6 * line, width


@pytest.mark.slow
def test_typing_and_focus_in_what_is_pinned_scroll_nothing(stack, tabs):
    page = watch(tabs, stack, finished(stack, "put-typing"))
    scroll_up_to(page, "Line 30.")
    place = page.evaluate("scrollY")

    page.get_by_label("Prompt", exact=True).press_sequentially("abc")
    page.get_by_label("Model for this prompt").press_sequentially("abc")
    page.get_by_role("link", name="Workers").focus()
    page.get_by_role("link", name="Timeline").focus()

    assert page.evaluate("scrollY") == place


@pytest.mark.slow
def test_a_reload_keeps_the_draft_the_folds_and_the_place_until_it_is_sent(stack, tabs):
    page = watch(tabs, stack, finished(stack, "put-reload"))
    prompt = page.get_by_label("Prompt", exact=True)
    page.get_by_text("Reasoning", exact=True).click()
    page.get_by_text("Show all 30 lines").click()
    expect(page.locator("details .output")).to_contain_text("1\n2\n")
    prompt.fill("put-sent\nhalf a thought")
    place = scroll_up_to(page, "Line 30.").bounding_box()["y"]

    page.reload()

    expect(prompt).to_have_value("put-sent\nhalf a thought")
    expect(page.locator("details .output")).to_contain_text("1\n2\n")
    expect(page.get_by_text("Musing.")).to_be_visible()
    line = page.get_by_text("Line 30.", exact=True)
    wait_until(lambda: abs(line.bounding_box()["y"] - place) < 2, "the reader's place")

    stack.lab.script("put-sent", reply("Got it."))
    button(page, "Send").click()
    expect(prompt).to_have_value("")
    page.reload()
    expect(page.locator("#connection")).to_have_text("live")
    expect(prompt).to_have_value("")


@pytest.mark.slow
def test_a_reload_that_the_server_asks_for_waits_for_an_open_dialog(stack, tabs):
    session, routes = finished(stack, "put-rewrite"), []
    page = tabs.open(stack, "/workers/")
    page.route_web_socket("**/ws/**", lambda r: routes.extend([r, r.connect_to_server()]))
    page.goto(f"/sessions/{session['id']}/")
    expect(page.locator("#connection")).to_have_text("live")
    page.get_by_label("Prompt", exact=True).fill("half a thought")
    button(page, "Settings").click()
    page.get_by_role("dialog").get_by_label("Title").fill("A better title")

    routes[0].close(code=4000)

    expect(page.locator("#connection")).to_contain_text("Not live")
    with page.expect_event("load"):
        button(page.get_by_role("dialog"), "Save").click()
    expect(page.locator("h1")).to_have_text("A better title")
    expect(page.get_by_label("Prompt", exact=True)).to_have_value("half a thought")


@pytest.mark.slow
def test_a_new_sessions_prompt_outlives_a_reload_but_not_its_start(stack, tabs):
    stack.lab.script("put-new", reply("Hello."))
    page = watch(tabs, stack, "/sessions/new/")
    page.get_by_label("Prompt").fill("put-new")
    page.get_by_label("Model", exact=True).fill("openai-chat/simulated")

    page.reload()

    expect(page.get_by_label("Prompt")).to_have_value("put-new")
    button(page, "Start session").click()
    expect(page.locator(".prose")).to_have_text("Hello.")
    page.goto("/sessions/new/")
    expect(page.locator("#connection")).to_have_text("live")
    expect(page.get_by_label("Prompt")).to_have_value("")


@pytest.mark.slow
@pytest.mark.parametrize("away", ["refused", "bad gateway"])
def test_a_fold_and_a_dialog_outlast_a_server_that_is_away(stack, tabs, away):
    tabs.allow()
    tabs.allow("status of 502|htmx:")
    page = watch(tabs, stack, finished(stack, f"put-away {away}"))
    button(page, "Settings").click()
    dialog = page.get_by_role("dialog")
    dialog.get_by_label("Title").fill("A better title")

    def fail(route):
        return route.abort() if away == "refused" else route.fulfill(status=502, body="Proxy")

    page.route("**/tool-calls/**", fail)
    page.get_by_text("Show all 30 lines").dispatch_event("click")
    whole = page.locator("details .output")
    expect(whole).to_contain_text("could not be loaded")
    page.unroute("**/tool-calls/**")
    expect(whole).to_contain_text("1\n2\n")

    page.route("**/settings/", fail)
    button(dialog, "Save").click()
    expect(dialog).to_contain_text("server")
    page.unroute("**/settings/")
    button(dialog, "Save").click()
    expect(page.locator("h1")).to_have_text("A better title")
