"""A browser through Playwright, with tabs that fail a test when their console shows an error."""

import os
import re
import shutil
import subprocess
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

import pytest

from tests.support.shared import unavailable
from tests.support.waiting import PATIENCE_SECONDS

NAMES = (
    "chromium-headless-shell",  # The same engine, at half the CPU.
    *("chromium", "chromium-browser", "google-chrome", "google-chrome-stable"),
)
FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]
# `make test-firefox` sets this to the program.
FIREFOX = os.environ.get("TURNWATCH_TEST_FIREFOX")
# With no name to look up, Firefox's own services reach nothing.
FIREFOX_PREFERENCES = {"network.dns.disabled": True, "ui.prefersReducedMotion": 1}
# What a browser logs by itself while a server is down.
OUTAGE_ERRORS = r"net::ERR_|WebSocket connection to|Failed to fetch|NetworkError|htmx:ws:error"


class Tabs:
    def __init__(self, browser):
        self._browser = browser
        self._contexts = []
        self._errors = []
        self._allowed = []

    def open(self, stack, path="/", role="admin", url=None, **options):
        """A page in a browser context of its own. With role=None it is signed out."""
        url = url or stack.url
        # With no GPU, drawing a turning spinner takes a good part of a core.
        context = self._browser.new_context(base_url=url, reduced_motion="reduce", **options)
        self._contexts.append(context)
        context.set_default_timeout(PATIENCE_SECONDS * 1000 / 2)
        context.on("console", self._note)
        context.on("weberror", lambda event: self._errors.append(str(event.error)))
        if role:
            context.add_cookies([stack.people[role]["cookie"] | {"url": url}])
        page = context.new_page()
        page.goto(path)
        return page

    def allow(self, pattern=OUTAGE_ERRORS):
        """Console errors that this test causes on purpose."""
        self._allowed.append(pattern)

    def close(self):
        """Returns the errors that were not allowed."""
        for context in self._contexts:
            context.close()
        return [e for e in self._errors if not any(re.search(p, e) for p in self._allowed)]

    def _note(self, message):
        if message.type == "error":
            self._errors.append(f"{message.text} ({message.location.get('url')})")


@cache
def _download_chromium():
    with suppress(subprocess.TimeoutExpired):
        install = [sys.executable, "-m", "playwright", "install", "--no-shell", "chromium"]
        subprocess.run(install, capture_output=True, timeout=300)


def find_chromium(playwright):
    if on_path := next(filter(None, map(shutil.which, NAMES)), None):
        return on_path
    own = Path(playwright.chromium.executable_path)
    if not own.exists():
        _download_chromium()
    return own if own.exists() else None


def _launch(playwright):
    if FIREFOX:
        return playwright.firefox.launch(
            channel="moz-firefox", executable_path=FIREFOX, firefox_user_prefs=FIREFOX_PREFERENCES
        )
    path = find_chromium(playwright) or unavailable("Chromium")
    return playwright.chromium.launch(executable_path=path, args=FLAGS)


# Not for the whole run: while Playwright is open, its event loop counts as running in this
# thread, and asyncio.run() refuses to work.
@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import Error, expect, sync_playwright

    expect.set_options(timeout=PATIENCE_SECONDS * 1000 / 2)
    with pytest.MonkeyPatch.context() as patch, sync_playwright() as playwright:
        patch.setenv("DJANGO_ALLOW_ASYNC_UNSAFE", "true")
        try:
            launched = _launch(playwright)
        except Error as error:
            unavailable(f"A browser that starts ({error.message.splitlines()[0]})")
        yield launched
        launched.close()


@pytest.fixture
def tabs(browser):
    opened = Tabs(browser)
    yield opened
    assert opened.close() == [], "The browser's console shows errors"
