"""A person's work in Chromium, through Daphne, Redis, a worker and the simulated provider."""

import json
import re

import pytest
from playwright.sync_api import expect

from dashboard.live.tabs import MAX_UNREAD_CHARACTERS
from dashboard.pages.session_page import ATTEMPTS_PER_PAGE
from tests.pages.browsing import button, shape, watch
from tests.support.waiting import wait_until
from workers.lab import call, gate, http_error, reasoning, reply, reset, text

MODEL = "openai-chat/simulated"
MARKUP = "<img src=x onerror=alert(1)><hx-partial id=main>"


def expect_a_fresh_load_to_match(tabs, stack, page, session, **options):
    fresh = shape(watch(tabs, stack, session, **options))
    wait_until(lambda: shape(page) == fresh, lambda: _difference(shape(page), fresh))


def _difference(live, fresh):
    at = next((n for n, pair in enumerate(zip(live, fresh, strict=False)) if len(set(pair)) > 1), 0)
    return f"{live[at : at + 6]} to be {fresh[at : at + 6]}"


@pytest.mark.slow
def test_a_page_stays_live_through_a_reply_of_megabytes(stack, tabs):
    # Markup is escaped, so these lines are five times as long on the socket as on the screen.
    lines = "".join(f"{n:&<99}\n" for n in range(MAX_UNREAD_CHARACTERS // 400))
    stack.lab.script("megabytes", reply("```\n", gate("megabytes"), text(lines, "The end.")))
    session = stack.api.start("Write megabytes.")
    page = watch(tabs, stack, session)
    stack.lab.release("megabytes")
    expect(page.locator("#verdict")).to_have_attribute("data-status", "completed")
    assert page.locator(".prose").text_content().strip().endswith("The end.")

    joined_later = watch(tabs, stack, session)
    stack.api.request("PATCH", f"/sessions/{session['id']}", json={"title": "Renamed since"})
    expect(joined_later.locator("#verdict")).to_contain_text("Renamed since")


def test_a_prompt_streams_asks_for_approval_runs_the_command_and_answers(stack, tabs):
    workspace = stack.workspace()
    command = "echo early; until [ -e go ]; do sleep 0.05; done; echo ran >> log"
    stack.lab.steps(
        "pg-spine",
        reply("Let me **look** first.", gate("pg-spine"), call("shell", command=command)),
        reply("All done."),
    )
    page = watch(tabs, stack, "/sessions/new/", role="operator")
    page.get_by_label("Prompt").fill("pg-spine")
    page.get_by_label("Project").fill(str(workspace))
    page.get_by_text("More options").click()
    page.get_by_label("Model", exact=True).fill(MODEL)
    page.get_by_label("Commands and edits").select_option("ask")
    button(page, "Start session").click()

    expect(page.locator(".prose strong")).to_have_text("look")
    expect(page.locator("#verdict")).to_contain_text("Writing")
    stack.lab.release("pg-spine")
    card = page.locator("[data-kind=tool]")
    expect(card).to_have_attribute("data-state", "awaiting_approval")
    expect(page).to_have_title(re.compile(r"^\(\d+\) pg-spine"))
    expect(page.locator("[aria-busy]")).to_have_count(0)

    button(card, "Approve").click()
    expect(card.locator(".output")).to_have_text("early")
    expect(card.locator("[aria-busy=true]")).to_be_visible()
    (workspace / "go").touch()
    expect(page.locator("#verdict")).to_contain_text("Completed.")
    expect(page.locator(".prose").last).to_have_text("All done.")
    expect(card).to_contain_text("Approved by operator")
    assert (workspace / "log").read_text() == "ran\n"

    stack.lab.script("pg-follow", reply("Going on", gate("pg-never")))
    page.get_by_label("Model for this prompt").fill("anthropic/simulated")
    page.get_by_label("Prompt", exact=True).fill("pg-follow")
    page.keyboard.press("Control+Enter")
    expect(page.locator(".prose").last).to_have_text("Going on")
    expect(page.get_by_label("Prompt", exact=True)).to_have_value("")
    expect(page.locator("#side")).to_contain_text("anthropic/simulated")
    button(page, "Stop").click()
    expect(page.locator("#verdict")).to_contain_text("Stopped by operator.")
    expect_a_fresh_load_to_match(tabs, stack, page, page.url, role="operator")


def test_a_tab_opened_mid_stream_shows_the_same_text(stack, tabs):
    words = [f"w{n}🙂\n\n" if n % 9 == 8 else f"w{n} " for n in range(150)]
    stack.lab.script(
        "pg-second",
        reply(text(*words[:20]), gate("pg-a"), text(*words[20:]), gate("pg-b"), rate=100),
    )
    session = stack.api.start("pg-second")
    first = watch(tabs, stack, session)
    expect(first.locator(".prose")).to_contain_text("w19")
    stack.lab.release("pg-a")
    second = watch(tabs, stack, session)

    for page in (first, second):
        expect(page.locator(".prose")).to_contain_text("w149")
        assert page.locator(".prose").inner_text().split() == "".join(words).split()
        expect(page.locator(".prose p")).to_have_count(16)
    stack.lab.release("pg-b")
    expect(first.locator("#verdict")).to_contain_text("Completed.")
    expect(first.locator(".prose p")).to_have_count(17)


@pytest.mark.slow
def test_updates_keep_typed_text_folds_selection_and_the_readers_place(stack, tabs):
    lines = "".join(f"Line {n}.\n\n" for n in range(60))
    stack.lab.steps(
        "pg-keep",
        reply(reasoning("Musing."), text(lines), gate("pg-c"), call("glob", pattern="*")),
        reply(gate("pg-d"), text(lines), "The end."),
    )
    page = watch(tabs, stack, stack.api.start("pg-keep"))
    expect(page.get_by_text("Line 59.")).to_be_in_viewport()
    page.get_by_text("Reasoning").click()
    prompt = page.get_by_label("Prompt", exact=True)
    prompt.fill("half a thou")
    place = page.evaluate("scrollY")

    stack.lab.release("pg-c")
    expect(page.locator("[data-kind=tool]")).to_have_attribute("data-state", "completed")
    expect(prompt).to_be_focused()
    page.get_by_text("Line 1.", exact=True).evaluate("p => getSelection().selectAllChildren(p)")
    stack.lab.release("pg-d")
    expect(page.locator("#verdict")).to_contain_text("Completed.")

    expect(prompt).to_have_value("half a thou")
    expect(page.get_by_text("Musing.")).to_be_visible()
    assert page.evaluate("getSelection().toString()").strip() == "Line 1."
    assert page.evaluate("scrollY") == place
    button(page, "Latest").click()
    expect(page.get_by_text("The end.")).to_be_in_viewport()

    tabs.allow("status of 422")
    page.get_by_label("Model for this prompt").fill("no/such")
    button(page, "Send").click()
    expect(page.locator("#toast")).to_contain_text("no provider named 'no'")
    expect(prompt).to_have_value("half a thou")


@pytest.mark.slow
def test_a_page_that_was_cut_off_says_so_stops_spinning_and_catches_up(stack, tabs):
    tabs.allow()
    steps = [reply("Next.", call("glob", pattern=f"*{n}")) for n in range(3)]
    stack.lab.steps(
        "pg-away", reply("Hm", gate("pg-e"), call("glob", pattern="*")), *steps, reply("Back.")
    )
    session = stack.api.start("pg-away")
    onlooker = watch(tabs, stack, session)
    page, routes, is_cut = tabs.open(stack, "/workers/"), [], False

    def relay(route):
        if is_cut:
            route.close(code=1012)
        else:
            routes.extend([route, route.connect_to_server()])

    page.route_web_socket("**/ws/**", relay)
    page.goto(onlooker.url)
    expect(page.locator("#connection")).to_have_text("live")
    expect(page.locator("#verdict [aria-busy]")).to_be_visible()
    is_cut = True
    routes[0].close(code=1012)
    expect(page.locator("#connection")).to_contain_text("Not live")
    expect(page.locator("[aria-busy]")).to_have_count(0)

    stack.lab.release("pg-e")
    expect(onlooker.locator("#verdict")).to_contain_text("Completed.")
    is_cut = False
    expect(page.locator("#connection")).to_have_text("live")
    expect(page.locator("[data-kind=attempt]")).to_have_count(5)
    expect_a_fresh_load_to_match(tabs, stack, page, session)


def test_an_operator_triages_from_the_overview_while_a_viewer_only_watches(stack, tabs):
    operator = watch(tabs, stack, role="operator")
    viewer = watch(tabs, stack, "/sessions/?q=pgtriage", role="viewer")
    model, cut = "gemini/simulated", []
    for number in range(3):
        marker = f"pgtriage {number}"
        stack.lab.script(marker, reply("Half of it", fault=reset("in_text")), reply("Whole."))
        cut.append(stack.api.run(marker, model))
    stack.lab.steps("pgtriage ask", reply(call("shell", command="true")), reply("Fine."))
    asking = stack.api.start("pgtriage ask", approvals="ask")
    expect(viewer.locator("[data-status=interrupted]")).to_have_count(3)
    expect(viewer.locator("#results button")).to_have_count(0)

    button(operator.locator(f"#need-{asking['id']}"), "Approve").click()
    expect(viewer.locator(f"#row-{asking['id']}")).to_have_attribute("data-status", "completed")
    dismissed, *restarted = (operator.locator(f"#need-{session['id']}") for session in cut)
    button(dismissed, "Dismiss").click()
    expect(dismissed).to_have_count(0)

    group = operator.locator(".cause").filter(has=restarted[0])
    expect(group).to_contain_text("Connection to gemini dropped")
    group.get_by_role("button", name="Restart all").click()
    dialog = operator.get_by_role("dialog")
    expect(dialog).to_contain_text("pgtriage 2")
    expect(dialog).to_contain_text("Asked again")
    tabs.allow("status of 422")
    dialog.get_by_label("Model", exact=True).fill("gemeni/simulated")
    button(dialog, "Restart").click()
    expect(dialog).to_contain_text("Did you mean 'gemini'?")
    dialog.get_by_label("Model", exact=True).fill(MODEL)
    button(dialog, "Restart").click()

    expect(dialog).to_be_hidden()
    expect(viewer.locator("[data-status=completed]")).to_have_count(3)
    for row in restarted:
        expect(row).to_have_count(0)
    assert [turn["model"] for turn in stack.api.session(cut[1])["turns"]] == [model, MODEL]


@pytest.mark.slow
def test_a_subagents_drop_and_restart_leave_the_page_as_a_fresh_load_has_it(stack, tabs):
    delegate = call("task", description="Survey", prompt="pg-child")
    stack.lab.steps("pg-parent", reply(gate("pg-f"), delegate), reply("Without it."))
    stack.lab.script(
        "pg-child", http_error(503), reply("So far so", fault=reset("in_text")), reply("pg-late")
    )
    stack.lab.script("pg-late", reply("With it."))
    session = stack.api.start("pg-parent")
    page, viewer = watch(tabs, stack, session), watch(tabs, stack, session, role="viewer")
    stack.lab.release("pg-f")

    for tab in (page, viewer):
        expect(tab.locator("#verdict")).to_contain_text("Completed, but 1 subagent dropped.")
    expect(viewer.locator("main button:visible")).to_have_count(0)
    expect_a_fresh_load_to_match(tabs, stack, page, session)

    button(page.locator("[data-kind=tool]"), "Restart").click()
    button(page.get_by_role("dialog"), "Restart").click()
    expect(page.locator(".prose").last).to_have_text("With it.")
    expect(page.locator("#verdict")).to_contain_text("Completed.")
    expect_a_fresh_load_to_match(tabs, stack, page, session)


def test_markup_from_anyone_stays_text_live_and_on_a_fresh_load(stack, tabs):
    stack.lab.steps(
        "pg-markup",
        reply(
            gate("pg-g"),
            reasoning(MARKUP),
            text(f"{MARKUP}\n\n", MARKUP),
            gate("pg-h"),
            call("shell", command=f"echo '{MARKUP}'; seq 20"),
            call(MARKUP, value=MARKUP),
        ),
        http_error(
            400, body=json.dumps({"error": {"message": f"Bad {MARKUP}", "trace": "pg-secret"}})
        ),
    )
    session = stack.api.start(f"pg-markup {MARKUP}", title=MARKUP)
    page = watch(tabs, stack, session)
    stack.api.act(session, "notes", text=MARKUP)
    stack.lab.release("pg-g")
    expect(page.locator(".attempt > .prose p")).to_have_text(MARKUP)
    expect(page.locator(".attempt > .prose .tail")).to_have_text(MARKUP)
    stack.lab.release("pg-h")
    expect(page.locator("#verdict")).to_contain_text("Failed: the provider rejected the request.")
    expect(page.locator("#verdict q")).to_have_text(f"Bad {MARKUP}")
    page.get_by_text("Show all 21 lines").click()
    expect(page.locator("details .output").first).to_contain_text(MARKUP)
    button(page.locator("#verdict"), "Resume").click()
    expect(page.get_by_role("dialog")).to_contain_text(MARKUP)

    for path in (None, page.url, "/", "/sessions/", f"/sessions/?q=pg+markup+{MARKUP}"):
        if path:
            page.goto(path)
        expect(page.locator("main")).to_contain_text(MARKUP)
        expect(page.locator("img:not(.brand img)")).to_have_count(0)
        assert "pg-secret" not in page.content()


@pytest.mark.slow
def test_earlier_steps_load_in_order_without_moving_what_is_on_show(stack, tabs):
    steps = [reply("Next.", call("glob", pattern=f"*{n}")) for n in range(ATTEMPTS_PER_PAGE + 4)]
    stack.lab.steps("pg-long", *steps, reply("Done."))
    page = watch(tabs, stack, stack.api.run("pg-long"))
    expect(page.get_by_text("Done.", exact=True)).to_be_in_viewport()
    page.keyboard.press("Home")
    wait_until(lambda: page.evaluate("scrollY") == 0, "the top of the page")
    oldest = page.get_by_text("*5", exact=True)
    place = oldest.bounding_box()["y"]

    button(page, "Load earlier steps").click()

    expect(page.locator(".step")).to_have_text([str(n + 1) for n in range(len(steps) + 1)])
    assert abs(oldest.bounding_box()["y"] - place) < 2
    page.locator("#waterfall rect").last.click()
    expect(page.get_by_text("Done.", exact=True)).to_be_in_viewport()
