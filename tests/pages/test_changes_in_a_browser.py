"""From a real worker's change, through comments on it, to Keep."""

import pytest
from playwright.sync_api import expect

from tests.pages.browsing import button, watch
from tests.pages.test_accessibility import OPEN_FOLDS, PHONE, faults
from tests.review.repositories import git, make_repository
from tests.stories.props import card, unique
from workers.lab import call, gate, reply

MARKUP = "<img src=x onerror=alert(1)>"
NUMBERS = "".join(f"line {number}\n" for number in range(1, 21))


def finished(stack, *steps, **options):
    source, prompt = make_repository(stack.workspace(), {"a.txt": NUMBERS}), unique("Change it")
    stack.lab.steps(prompt, *(reply(step) for step in steps), reply("Done."))
    return source, stack.api.run(prompt, workspace=source, isolation="branch", **options)


def shell(command):
    return call("shell", command=command)


def test_a_comment_outlives_a_change_under_it_and_goes_to_the_agent_and_then_it_is_kept(
    stack, tabs
):
    source, session = finished(stack, shell(f"seq -f 'line %g' 21 > a.txt; echo x > '{MARKUP}'"))
    later, held = unique("Add a heading"), unique("held")
    heading = shell("echo Heading | cat - a.txt > b; mv b a.txt; echo new > 0.txt")
    stack.lab.steps(later, reply(gate(held), heading), reply("Added."))
    script = stack.lab.script(remark := unique("Spell it out"), reply("Will do."))
    page = watch(tabs, stack, f"/sessions/{session['id']}/changes/", role="operator")
    file, box = page.locator('.file[data-path="a.txt"]'), page.locator(".comment textarea")
    expect(page.locator("#file-list")).to_contain_text(MARKUP)

    file.get_by_role("button", name="Comment on line 21").focus()
    page.keyboard.press("ArrowUp")
    page.keyboard.press("Enter")
    page.keyboard.type(remark[:5])
    stack.api.act(session, "turns", prompt=later)
    stack.lab.release(held)
    expect(box).to_have_accessible_name("Comment on line 21 of a.txt")
    page.keyboard.type(remark[5:])
    page.reload()
    expect(box).to_have_value(remark)
    button(page, "Send").click()

    assert f"a.txt, line 21:\n> line 20\n{remark}" in script.wait_for(1).user_texts[-1]
    expect(box).to_have_count(0)
    stack.api.wait_for(session, lambda now: [t["state"] for t in now["turns"]] == ["completed"] * 3)
    button(page.locator("#verdict"), "Keep").click()
    button(page.get_by_role("dialog"), "Keep and merge").dblclick()
    expect(page.locator("#verdict")).to_contain_text("Kept and merged into main by operator.")
    assert (source / "a.txt").read_text().startswith("Heading\n")
    assert git(source, "rev-list", "--count", "main") == "2"
    assert page.locator("main img").count() == 0


@pytest.mark.slow
def test_reads_fold_and_a_phone_opens_on_the_answer(stack, tabs):
    reads = [call("read", path="a.txt"), call("glob", pattern="*"), call("grep", pattern="line")]
    _, session = finished(stack, *reads, *(shell(f"seq 9 > {name}") for name in "xyz"))
    page = watch(tabs, stack, session, viewport=PHONE)

    expect(page.locator("#answer")).to_contain_text("Done.")
    expect(page.locator("#answer")).to_be_in_viewport()
    expect(page.locator("[data-reads]:visible")).to_have_count(0)
    button(page, "Read 1 file and made 2 searches").click()
    expect(page.locator("[data-reads]:visible")).to_have_count(3)


@pytest.mark.slow
def test_five_hundred_files_load_only_the_diffs_in_view_and_keep_the_readers_place(stack, tabs):
    _, session = finished(stack, shell("for n in $(seq 100 599); do seq 9 > f$n.py; done"))
    stack.lab.steps(later := unique("One more"), reply(shell("seq 50 > 0.py")), reply("Done."))
    page = watch(tabs, stack, f"/sessions/{session['id']}/changes/")
    file = page.locator('.file[data-path="f400.py"]')

    page.get_by_role("link", name="f400.py").click()
    expect(file.locator(".line")).to_have_count(9)
    stack.api.act(session, "turns", prompt=later)
    expect(page.locator(".file")).to_have_count(501)

    expect(file).to_be_in_viewport()
    assert page.locator(".file:has(.line)").count() < 30
    page.reload()
    expect(file.locator(".line").first).to_be_in_viewport()
    page.get_by_label("Filter files").fill("F59")
    expect(page.locator(".file:visible")).to_have_count(10)


@pytest.mark.slow
def test_every_screen_of_a_review_passes_axe(stack, tabs):
    code = "printf 'import os\\n\\ndef f(n=1):\\n    return \"a\"  # Why\\n' > b.py"
    _, session = finished(stack, shell(f"seq -f 'line %g' 2 30 > a.txt; {code}"), check="true")
    page = watch(tabs, stack, "/", viewport={"width": 1280, "height": 1400})
    found = faults(page)

    page.goto(f"/sessions/{session['id']}/changes/")
    page.get_by_role("button", name="Comment on line 4").last.click()
    found += faults(page)
    page.get_by_role("link", name="Timeline").click()
    page.evaluate(OPEN_FOLDS)
    expect(card(page, "tool", "completed").locator(".line").first).to_be_visible()
    found += faults(page)
    for name in ("Keep", "Discard", "Revert", "Fork here"):
        page.locator("main :is(a, button)", has_text=name).first.click()
        expect(page.get_by_role("dialog")).to_be_visible()
        found += faults(page)
        page.keyboard.press("Escape")

    assert found == []
