"""A program written for any release keeps working. A moved name goes in sessions_app/moved.py."""

from importlib import import_module
from pathlib import Path
from pkgutil import resolve_name
from unittest import mock

import pytest

from sessions_app.moved import MOVED
from tests.promises import interfaces, names

CHECKOUT = Path(__file__).parents[2]
RELEASES = sorted(Path(__file__).with_name("releases").iterdir())


@pytest.fixture(params=RELEASES, ids=lambda folder: folder.name)
def promised(request):
    lines = (request.param / "surface.txt").read_text().splitlines()
    sections = (line[1:].partition("]") for line in lines)
    return {name: entries[1:].split("; ") if entries else [] for name, _, entries in sections}


def is_module(section):
    return section.partition(".")[0] in names.PACKAGES


def test_every_released_name_can_be_imported_and_called_as_before(promised):
    with mock.patch("sessions_app.background.start"):  # Or a sweeper would outlive this test.
        import_module("dashboard.asgi")
    modules = [(name, entries) for name, entries in promised.items() if is_module(name)]

    breaches = [breach for module in modules for breach in names.breaches(*module)]

    assert modules
    assert not breaches, "\n".join(breaches)


def test_every_released_route_flag_setting_variable_and_metric_is_there(promised, db):
    present = interfaces.describe(names.source_files(CHECKOUT))

    gone = [
        f"{section}: {entry}"
        for section, entries in present.items()
        for entry in promised[section]
        if entry not in entries
    ]

    assert not gone, "\n".join(gone)


def test_every_moved_name_leads_somewhere():
    for old, new in MOVED.items():
        resolve_name(old)
        assert resolve_name(new) is not None


@pytest.mark.parametrize(
    ("now", "compatible"),
    [
        ("f(a, b=..., added=..., *, c, more=...)", True),
        ("f(a=..., b=..., c=...)", True),
        ("f(*args, **kwargs)", True),
        ("f(a, b, *, c)", False),
        ("f(a, added=..., b=..., *, c)", False),
        ("f(a, renamed=..., *, c)", False),
        ("f(a, *, b=..., c)", False),
        ("f(a, /, b=..., *, c)", False),
        ("f(a, b=..., *, c, added)", False),
        ("f(a, b=...)", False),
        ("async f(a, b=..., *, c)", False),
        ("f", False),
    ],
)
def test_a_signature_may_only_grow(now, compatible):
    assert names.accepts_every_call("f(a, b=..., *, c)", now) is compatible
