"""axe-core on every page, with every state on show, in both themes."""

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from tests.pages.browsing import button, watch

pytestmark = pytest.mark.slow

BUILD_SCENE = "__import__('tests.pages.scene', fromlist=['build']).build('anthropic/simulated')"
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


@pytest.fixture
def still_stack(new_stack):
    """With no worker, so that every open turn stays as it was built."""
    return new_stack(runner={"lease_seconds": 600}).start(workers=0)


def test_every_page_passes_axe_in_both_themes_and_fits_a_phone(still_stack, tabs):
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
    found += faults(tabs.open(still_stack, "/login/", role=None))

    assert found == []
