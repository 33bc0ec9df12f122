"""A press reaches only the control that the person had time to see."""

import pytest
from playwright.sync_api import expect

from tests.pages.browsing import button, watch
from tests.support.client import MODEL, Api, parts
from workers.lab import call, gate, reply, reset


def asking(stack, marker, *calls, **options):
    stack.lab.steps(marker, reply(*calls), reply("Done."))
    session = stack.api.start(marker, approvals="ask", **options)
    return stack.api.wait_for(session, lambda found: found["waiting_for"] == "approval")


def states(stack, session):
    return [part["state"] for part in parts(stack.api.session(session), "tool")]


def stop_the_clock(page):
    """However slow this machine is, what follows then happens within one double click."""
    page.clock.pause_at(page.evaluate("Date.now()") / 1000 + 1)


def watch_with_a_clock(tabs, stack, place="/"):
    page = tabs.open(stack, "/workers/")
    page.clock.install()
    page.goto(place if isinstance(place, str) else f"/sessions/{place['id']}/")
    expect(page.locator("#connection")).to_have_text("live")
    posts = []
    page.on("request", lambda request: request.method == "POST" and posts.append(request.url))
    return page, posts


def middle_of(control):
    expect(control).to_be_enabled()
    control.scroll_into_view_if_needed()
    box = control.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


@pytest.mark.slow
@pytest.mark.parametrize("first_answer", ["this tab", "another tab"])
def test_a_row_that_slides_under_the_pointer_takes_no_click(stack, tabs, first_answer):
    first, second = (
        asking(stack, f"ct-slide {first_answer} {n}", call("shell", command="true")) for n in "ab"
    )
    page, posts = watch_with_a_clock(tabs, stack)
    upper, lower = (button(page.locator(f"#need-{s['id']}"), "Approve") for s in (first, second))
    point = middle_of(upper)
    stop_the_clock(page)

    if first_answer == "this tab":
        page.mouse.click(*point)
    else:
        stack.api.post(f"/tool-calls/{parts(first, 'tool')[0]['id']}/approve")
    expect(upper).to_have_count(0)
    page.clock.run_for(490)
    box = lower.bounding_box()
    page.mouse.click(box["x"] + 5, box["y"] + 5)

    page.clock.resume()
    button(page.locator(f"#need-{second['id']}"), "Deny").click()
    stack.api.settled(second)
    assert states(stack, second) == ["not_run"]
    assert len(posts) == 1 + (first_answer == "this tab")


@pytest.mark.parametrize("key", ["Enter", "Space"])
def test_a_second_key_press_does_not_approve_the_next_call(stack, tabs, key):
    commands = (call("shell", command=f"echo {word}") for word in ("one", "two"))
    session = asking(stack, f"ct-keys {key}", *commands)
    page, posts = watch_with_a_clock(tabs, stack, session)
    first, second = (page.locator(f"#part-{part['id']}") for part in parts(session, "tool"))
    expect(button(first, "Approve")).to_be_enabled()
    stop_the_clock(page)

    button(first, "Approve").focus()
    page.keyboard.down(key)
    if key == "Space":
        page.keyboard.up(key)
    button(second, "Approve").focus()
    page.keyboard.press(key) if key == "Space" else page.keyboard.down(key)
    page.clock.resume()
    expect(button(second, "Approve")).to_be_enabled()
    if key == "Enter":
        page.keyboard.down(key)  # It is still held, so this is a repeat.
        page.keyboard.up(key)

    second.get_by_label("Reason for the model").fill("Not now.")
    page.keyboard.press("Enter")
    expect(second).to_contain_text("Denied")
    stack.api.settled(session)
    assert states(stack, session) == ["completed", "not_run"]
    assert len(posts) == 2


@pytest.mark.slow
def test_a_second_click_on_dismiss_all_spares_the_next_group_and_undo_works(stack, tabs):
    groups = {"bedrock": [], "anthropic": []}
    for provider, members in groups.items():
        for number in range(2):
            stack.lab.script(f"ct-all {provider} {number}", reply("Half", fault=reset("in_text")))
            members.append(stack.api.run(f"ct-all {provider} {number}", f"{provider}/simulated"))
    page, posts = watch_with_a_clock(tabs, stack)
    rows = [page.locator(f"#need-{members[0]['id']}") for members in groups.values()]
    rows.sort(key=lambda row: row.bounding_box()["y"])
    upper, lower = (button(page.locator(".cause").filter(has=row), "Dismiss all") for row in rows)
    point = middle_of(upper)
    stop_the_clock(page)

    page.mouse.click(*point)
    expect(upper).to_have_count(0)
    page.clock.run_for(160)
    lower.dispatch_event("click")

    page.clock.resume()
    button(page.locator("#toast"), "Undo").click()
    expect(upper).to_have_count(1)
    assert [url.split("/")[-2] for url in posts] == ["dismiss", "undismiss"]
    everyone = [{"id": session["id"]} for members in groups.values() for session in members]
    stack.api.post("/sessions/dismiss", sessions=everyone)


@pytest.mark.slow
@pytest.mark.parametrize("starts", [False, True])
def test_dismiss_asks_before_it_starts_a_held_prompt(stack, tabs, starts):
    marker, held = f"ct-choice {starts}", f"ct-held {starts}"
    stack.lab.script(marker, reply(gate(marker), "Half", fault=reset("in_text")))
    stack.lab.script(held, reply("Deployed."))
    session = stack.api.start(marker)
    stack.api.act(session, "turns", prompt=held)
    stack.lab.release(marker)
    stack.api.wait_for(session, "interrupted")
    page = watch(tabs, stack, session)
    dismiss, dialog = button(page.locator("#verdict"), "Dismiss"), page.get_by_role("dialog")

    dismiss.click()
    expect(dialog).to_contain_text(f"Prompt: {held}")
    button(dialog, "Cancel").click()
    expect(dialog).to_be_hidden()
    assert stack.api.session(session)["attention"] == ["interrupted"]

    dismiss.click()
    choice = dialog.get_by_label("Start the agent on what is held")
    expect(choice).not_to_be_checked()
    choice.set_checked(starts)
    button(dialog, "Dismiss").click()

    expect(page.locator("#toast")).to_contain_text("Dismissed 1 session.")
    expect(dialog).to_be_hidden()
    after = stack.api.settled(session)
    assert (after["status"], after["attention"]) == ("completed" if starts else "interrupted", [])


@pytest.mark.slow
def test_reloading_the_page_of_a_new_token_makes_no_other_and_hides_it(stack, tabs):
    page, posts = tabs.open(stack, "/account/", role="operator"), []
    page.on("request", lambda request: request.method == "POST" and posts.append(request.url))
    page.get_by_label("What a new token is for").fill("ct-reload")
    button(page, "Create a token").click()
    secret = page.get_by_label("The new token").input_value()
    assert Api(stack.url, secret).request("GET", "/sessions").status_code == 200

    assert page.reload().status == 200

    expect(page.get_by_role("row").filter(has_text="ct-reload")).to_have_count(1)
    assert secret not in page.content()
    assert (page.url, len(posts)) == (f"{stack.url}/account/", 1)


def test_a_double_click_on_start_session_starts_one(stack, tabs):
    stack.lab.script("ct-twice", reply("Once."))
    page = watch(tabs, stack, "/sessions/new/")
    page.get_by_label("Prompt").fill("ct-twice")
    page.get_by_label("Model").fill(MODEL)
    # What the server gets when the second click comes before the first one's answer.
    page.evaluate("""async () => {
      const form = document.querySelector("main form");
      await fetch(form.action, { method: "POST", body: new URLSearchParams(new FormData(form)) });
    }""")

    button(page, "Start session").dblclick()

    expect(page.locator("#verdict")).to_contain_text("Completed.")
    assert len(stack.api.get("/sessions", q="ct-twice")["items"]) == 1


@pytest.mark.slow
def test_a_prompt_whose_answer_was_lost_can_be_sent_again(stack, tabs):
    stack.lab.script("ct-lost", reply(gate("ct-lost"), "Done."))
    session = stack.api.start("ct-lost")
    page = watch(tabs, stack, session)
    tabs.allow("net::ERR_|Failed to fetch")
    page.route("**/send/", lambda route: (route.fetch(), route.abort()), times=1)
    prompt = page.get_by_label("Prompt", exact=True)

    prompt.fill("Again.")
    button(page, "Send").click()
    expect(page.locator("#toast")).to_contain_text("could not be reached")
    button(page, "Send").click()
    expect(prompt).to_have_value("")
    assert len(stack.api.session(session)["turns"]) == 2

    prompt.fill("Again.")
    prompt.press("Control+Enter")
    expect(page.locator(".queued")).to_have_count(2)
    button(page, "Stop").click()
    stack.api.wait_for(session, "cancelled")


@pytest.mark.slow
def test_a_budget_that_is_no_number_is_refused_and_the_limit_stays(stack, tabs):
    session = stack.api.post("/sessions", model=MODEL, budget_usd=3)
    page = watch(tabs, stack, session)
    tabs.allow("status of 422")
    button(page, "Settings").click()
    dialog = page.get_by_role("dialog")

    dialog.get_by_label("Budget").clear()
    dialog.get_by_label("Budget").press_sequentially("5-10")
    button(dialog, "Save").click()

    expect(dialog.get_by_role("alert")).to_contain_text("Enter a number")
    assert stack.api.session(session)["budget_usd"] == 3


def test_the_lines_that_a_write_would_lose_are_shown_wherever_it_can_be_approved(stack, tabs):
    folder = stack.workspace()
    (folder / "notes.txt").write_text("".join(f"old line {n}\n" for n in range(80)))
    write = call("write", path="notes.txt", content="new\n")
    session = asking(stack, "ct-diff", call("read", path="notes.txt"), write, workspace=folder)
    page = watch(tabs, stack)
    row = page.locator(f"#need-{session['id']}")
    expect(row.locator(".removed").last).to_have_text("-old line 79")

    page.goto(f"/sessions/{session['id']}/")
    card = page.locator("[data-kind=tool]").last
    expect(card.locator(".removed").last).to_have_text("-old line 79")
    card.get_by_label("Reason for the model").fill("Keep my notes.")
    button(card, "Deny").click()

    expect(card).to_contain_text("Keep my notes.")
    expect(card).to_contain_text("-old line 0")
