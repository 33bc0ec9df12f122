import pytest
from playwright.sync_api import expect

from tests.pages.browsing import watch
from tests.pages.test_accessibility import BUILD_SCENE


@pytest.fixture
def night(new_stack):
    """With no worker, so that the figures stand still."""
    still = new_stack(runner={"lease_seconds": 600}).start(workers=0)
    still.query(BUILD_SCENE)
    return still


@pytest.mark.slow
def test_back_returns_the_controls_with_the_rows(stack, tabs):
    page = watch(tabs, stack, "/sessions/")
    status, needy = page.get_by_label("Status"), page.get_by_label("Needs a person")

    with page.expect_navigation():
        status.select_option("failed")
    with page.expect_navigation():
        needy.check()
    page.go_back()
    expect(page.locator("#connection")).to_have_text("live")
    expect(needy).not_to_be_checked()
    expect(status).to_have_value("failed")
    page.go_back()
    expect(page.locator("#connection")).to_have_text("live")
    expect(status).to_have_value("")


@pytest.mark.slow
def test_each_figure_opens_as_many_rows(night, tabs):
    page = watch(tabs, night)
    expect(page).to_have_title("(7) Overview · Turnwatch")
    expect(page.locator("#needs .row")).to_have_count(7)

    for name, count in {"running": 1, "waiting": 4, "need you": 7, "done today": 3}.items():
        page.get_by_role("link", name=f"{count} {name}", exact=True).click()
        expect(page.locator("#results .row")).to_have_count(count)
        page.go_back()

    page.goto("/insights/")
    page.get_by_role("link", name="1 aborted turn of anthropic/simulated").click()
    expect(page.locator("#turns .row")).to_contain_text(["Rotate the staging keys"])
    with page.expect_navigation():
        page.get_by_label("Provider or model").select_option("anthropic")
    page.go_back()
    expect(page.locator("#connection")).to_have_text("live")
    expect(page.get_by_label("Provider or model")).to_have_value("anthropic/simulated")
