"""What the stories share: unique names, a command that leaves a mark, and things on a page."""

import os
from contextlib import suppress
from pathlib import Path
from uuid import uuid4

import psutil

from tests.support.client import attempts, parts
from tests.support.waiting import wait_until
from workers.lab import call

MARK = call("shell", command="echo ran >> marks")
# Leaves a mark, tells which of its children to watch, and runs until it is killed.
LONG_COMMAND = call(
    "shell", command="echo ran >> marks; echo started; sleep 600 & echo $! > pid; wait"
)


def unique(name):
    return f"{name} {uuid4().hex[:10]}."


def marks(session):
    with suppress(FileNotFoundError):
        return (Path(session["workspace"]) / "marks").read_text().count("ran")
    return 0


def long_command_child(session):
    path = Path(session["workspace"]) / "pid"
    wait_until(
        lambda: path.exists() and path.read_text().endswith(os.linesep), "the command to start"
    )
    return psutil.Process(int(path.read_text()))


def attempt_states(session):
    return [attempt["state"] for attempt in attempts(session)]


def call_states(session):
    return [part["state"] for part in parts(session, "tool")]


def path_of(session):
    return f"/sessions/{session['id']}/"


def watch(tabs, stack, path, **options):
    """A tab that is live, so that whatever it shows next came to it without a reload."""
    page = tabs.open(stack, path, **options)
    page.locator('#connection[data-tone="green"]').wait_for()
    return page


def card(page, kind, state):
    return page.locator(f'[data-kind="{kind}"][data-state="{state}"]')


def spinners(page):
    return page.locator('[aria-busy="true"]')


def press_resume(page, word="Resume"):
    """Opens the preview and confirms it. Returns what the preview said."""
    page.locator("#verdict").get_by_role("button", name=word).click()
    dialog = page.get_by_role("dialog")
    confirm = dialog.get_by_role("button", name=word)
    confirm.wait_for()
    preview = dialog.inner_text()
    confirm.click()
    return preview
