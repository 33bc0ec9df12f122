"""Fixtures for tests through real processes. Stacks use PostgreSQL when DATABASE_URL is set."""

import os
from contextlib import ExitStack, closing
from functools import cache

import pytest

from tests.support.postgres import Postgres, find_programs
from tests.support.shared import unavailable
from tests.support.stack import Stack, Template

DEFAULT_DATABASE = (
    "postgres" if os.environ.get("DATABASE_URL", "").startswith("postgres") else "sqlite"
)
_STACKS = pytest.StashKey[list[Stack]]()


@pytest.fixture(scope="session")
def postgres():
    if not find_programs():
        unavailable("PostgreSQL")
    with closing(Postgres()) as server:
        yield server


@pytest.fixture(scope="session")
def _template(request, tmp_path_factory):
    @cache
    def template(database):
        if database == "postgres":
            return Template.make(
                tmp_path_factory.mktemp("template"), request.getfixturevalue("postgres")
            )
        own = tmp_path_factory.getbasetemp()
        # Under xdist, the folder above belongs to the whole run.
        return Template.shared(own.parent if hasattr(request.config, "workerinput") else own)

    return template


@pytest.fixture(scope="session")
def _shared_stack(_template, tmp_path_factory):
    path = tmp_path_factory.mktemp("stack")
    # Nothing is killed here, so a long lease costs no time and a loaded machine loses none.
    runner = {"lease_seconds": 30}
    with closing(Stack(path, _template(DEFAULT_DATABASE), runner=runner)) as shared:
        yield shared.up()


@pytest.fixture
def stack(request, _shared_stack):
    """A running `turnwatch up` that holds other tests' sessions too. Do not kill its processes."""
    request.node.stash.setdefault(_STACKS, []).append(_shared_stack)
    yield _shared_stack
    _shared_stack.audit()


@pytest.fixture
def new_stack(request, _template, tmp_path_factory):
    """Makes a private stack with nothing running yet: `new_stack().up()` or `.start()`."""
    with ExitStack() as teardown:

        def make(database=DEFAULT_DATABASE, **options):
            private = Stack(tmp_path_factory.mktemp("stack"), _template(database), **options)
            request.node.stash.setdefault(_STACKS, []).append(private)
            teardown.callback(_audit_and_close, private)
            return private

        yield make


def _audit_and_close(private):
    with closing(private):
        # The auditor loads first, or a turn that is left running could grow overdue meanwhile.
        private.query("None")
        private.kill()
        if private.postgres:
            private.postgres.start()
        private.audit()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.failed:
        for used in item.stash.get(_STACKS, []):
            report.sections.append((f"Logs of {used.path}", used.logs()))
    return report
