"""In Chromium: long sessions, long output and long replies can be read."""

import pytest
from playwright.sync_api import expect

from dashboard.pages.session_page import ATTEMPTS_PER_PAGE
from tests.pages.browsing import button, watch
from workers.lab import call, gate, reply, text


@pytest.mark.slow
def test_each_failed_call_is_a_jump_away_also_where_it_is_not_loaded(stack, tabs):
    steps = [reply(call("glob", pattern=f"*{n}")) for n in range(ATTEMPTS_PER_PAGE + 2)]
    steps[1] = reply(call("read", path="first.txt"))
    steps[20] = reply(call("read", path="second.txt"))
    stack.lab.steps("long-failures", *steps, reply("Done."))
    page = watch(tabs, stack, stack.api.run("long-failures"))
    failed = page.locator("[data-kind=tool][data-state=failed]")
    expect(page.locator("#verdict")).to_contain_text("Completed, with 2 failed calls.")
    expect(failed).to_have_count(1)

    button(page, "Previous failed call").click()
    expect(failed.filter(has_text="second.txt")).to_be_in_viewport()
    button(page, "Previous failed call").click()
    expect(failed.filter(has_text="first.txt")).to_be_in_viewport()
    expect(page.locator("#connection")).to_have_text("live")
    button(page, "Next failed call").click()
    expect(failed.filter(has_text="second.txt")).to_be_in_viewport()

    page.locator("#failures summary").click()
    expect(page.locator("#failures a")).to_have_count(2)
    page.locator("#failures a").first.click()
    expect(failed.filter(has_text="first.txt")).to_be_in_viewport()


@pytest.mark.slow
def test_a_long_table_is_one_table_while_it_streams(stack, tabs):
    rows = [f"| row {n} | {'word ' * 12}|\n" for n in range(120)]
    head = "| Name | Words |\n|---|---|\n"
    stack.lab.script(
        "long-table",
        reply(
            *(gate("long-table-a"), text(head, *rows[:60]), gate("long-table-b")),
            *(text(*rows[60:], "| half a | ro"), gate("long-table-c")),
        ),
    )
    session = stack.api.start("long-table")
    page = watch(tabs, stack, session)
    stack.lab.release("long-table-a")
    expect(page.locator(".prose")).to_contain_text("row 59")
    stack.lab.release("long-table-b")
    expect(page.locator(".prose")).to_contain_text("half a")

    for tab in (page, watch(tabs, stack, session)):
        expect(tab.locator(".prose td:first-child")).to_have_text([f"row {n}" for n in range(120)])
        expect(tab.locator(".prose table")).to_have_count(1)
        assert "|" not in tab.locator(".prose").inner_text()
    stack.lab.release("long-table-c")
    stack.api.settled(session)


def test_live_output_follows_the_end_and_a_carriage_return_overwrites(stack, tabs):
    workspace = stack.workspace()
    command = (
        "seq -f 'line %g of a long and noisy build' 1500; printf 'at 10%%\\r\\033[3';"
        "until [ -e more ]; do sleep 0.05; done; printf '2mat 99%%\\r';"
        "until [ -e end ]; do sleep 0.05; done; printf 'finished\\r\\n'"
    )
    stack.lab.steps("long-output", reply(call("shell", command=command)), reply("Done."))
    page = watch(tabs, stack, stack.api.start("long-output", workspace=str(workspace)))
    output = page.locator(".tool .output").first

    expect(output).to_contain_text("line 1500 of a long and noisy build\nat 10%")
    (workspace / "more").touch()
    expect(output).to_contain_text("at 99%")
    assert output.text_content().rstrip().endswith("noisy build\nat 99%")
    (workspace / "end").touch()
    page.get_by_text("Show all 1,501 lines").click()

    whole = page.locator("details .output")
    expect(whole).to_contain_text("line 750 of")
    assert len(whole.text_content().splitlines()) == 1501
    assert whole.text_content().endswith("noisy build\nfinished\n")
