"""axe-core on every page, with every state on show, in both themes."""

import json
from contextlib import closing

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from tests.mirrors.fake_server import PASSWORD, FakeServer
from tests.mirrors.made import V1, export
from tests.pages.browsing import button, watch
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow

BUILD_SCENE = "__import__('tests.pages.scene', fromlist=['build']).build('anthropic/simulated')"
BUILD_CHOICE = BUILD_SCENE.replace("build", "build_choice")
OPEN_FOLDS = "document.querySelectorAll('main details').forEach((fold) => (fold.open = true))"
PHONE = {"width": 360, "height": 740}


def faults(page):
    """Each colour has its two themes side by side, so the second needs only its contrast judged."""
    found = []
    for theme, rules in (("light", {}), ("dark", {"runOnly": ["color-contrast"]})):
        page.emulate_media(color_scheme=theme)
        results = Axe().run(page, options={"resultTypes": ["violations"], **rules})
        found += [
            f"{page.url}, {theme}: {violation['id']} at {node['target']} {node['failureSummary']}"
            for violation in results.response["violations"]
            if violation["impact"] in ("serious", "critical")
            for node in violation["nodes"]
        ]
    desktop = page.viewport_size
    page.set_viewport_size(PHONE)
    if page.evaluate("document.documentElement.scrollWidth > innerWidth"):
        found.append(f"{page.url} is wider than a phone")
    page.set_viewport_size(desktop)
    return found


def faults_of_dismissing(page, session_id):
    page.goto(f"/sessions/{session_id}/")
    button(page.locator("#verdict"), "Dismiss").click()
    expect(page.get_by_role("dialog").get_by_role("checkbox")).to_have_count(2)
    return faults(page)


def faults_of_importing(page):
    whole = json.dumps(export(V1.user(), V1.reply(V1.text("Hi.")), id="ses_imported")).encode()
    files = {"whole.json": whole, "cut.json": whole[:20]}
    page.goto("/import/")
    page.get_by_label("Files", exact=True).set_input_files(
        [{"name": name, "mimeType": "", "buffer": content} for name, content in files.items()]
    )
    button(page, "Import").click()
    expect(page.get_by_role("main")).to_contain_text("Read 1 session.")
    expect(page.get_by_role("alert")).to_contain_text("cut.json")
    return faults(page)


def faults_of_watching(page, stack, server):
    """While it is at work, and when its server is out of reach."""
    server.set("ses_watched", V1.user(), V1.open_reply(V1.text("Looking.")), busy=True)
    mirrored = "Session.objects.filter(external_id='ses_watched').values_list('pk', flat=True)"
    [session_id] = wait_until(lambda: stack.query(mirrored), "the watched session")
    page.goto(f"/sessions/{session_id}/")
    expect(button(page, "Stop")).to_be_visible()
    page.evaluate(OPEN_FOLDS)
    found = faults(page)
    server.go_down()
    expect(page.locator("#watching")).to_contain_text("cannot be reached")
    return found + faults(page)


@pytest.fixture
def opencode():
    with closing(FakeServer(V1)) as server:
        yield server


@pytest.fixture
def still_stack(opencode, new_stack):
    """With no worker, so that every open turn stays as it was built."""
    laptop = {"name": "laptop", "url": opencode.url, "password_env": "LAPTOP_PASSWORD"}
    env = {"LAPTOP_PASSWORD": PASSWORD}
    return new_stack(runner={"lease_seconds": 600}, watch=[laptop], env=env).start(workers=0)


def test_every_page_passes_axe_in_both_themes_and_fits_a_phone(still_stack, opencode, tabs):
    tabs.allow("status of 404")
    page = watch(tabs, still_stack, viewport={"width": 1280, "height": 2400})
    found = faults(page)
    ids = still_stack.query(BUILD_SCENE)
    shown = ("migration", "asking", "working", "in_doubt")

    for path in (
        *("/", "/sessions/", "/sessions/new/", "/insights/", "/workers/", "/no-such-page/"),
        *("/account/", "/import/"),
        *(f"/sessions/{ids[name]}/" for name in shown),
    ):
        page.goto(path)
        expect(page.locator("#connection")).to_have_text("live")
        page.evaluate(OPEN_FOLDS)
        found += faults(page)
    for name in ("Settings", "Resume"):
        button(page, name).first.click()
        expect(page.get_by_role("dialog")).to_be_visible()
        found += faults(page)
        page.keyboard.press("Escape")
    found += faults_of_dismissing(page, still_stack.query(BUILD_CHOICE))
    found += faults_of_importing(page)
    found += faults_of_watching(page, still_stack, opencode)
    found += faults(tabs.open(still_stack, "/login/", role=None))

    assert found == []
