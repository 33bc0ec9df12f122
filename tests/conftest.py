import signal
from collections import Counter

import pytest

from dashboard.cli.startup import loading
from dashboard.data_folder import DataFolder
from dashboard.supervisor import valkey
from dashboard.supervisor.processes import GuardedProcess
from tests.support.waiting import wait_until

pytest_plugins = ["tests.support.browser", "tests.support.fixtures", "tests.support.record"]

SECONDS_PER_FIXTURE = {"new_stack": 15, "tabs": 5, "stack": 1}


def pytest_configure():
    # A background job ignores Ctrl-C, and so would the processes that tests send it to.
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    with loading():
        return (yield)


@pytest.fixture(scope="session", autouse=True)
def embedded_redis():
    """The real Valkey that `settings.REDIS_URL` names, one for each pytest process."""
    socket_path = DataFolder.open().redis_socket()
    server = GuardedProcess(valkey.command(socket_path))
    wait_until(lambda: valkey.answers(socket_path), "Valkey to start")
    yield server
    server.kill()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        uses_fixture = {"db", "transactional_db"} & set(item.fixturenames)
        if uses_fixture or item.get_closest_marker("django_db"):
            item.add_marker("database")
    _put_slow_files_first(items)


def _put_slow_files_first(items):
    """Or one process would still be starting servers long after the others had finished."""
    cost = Counter()
    for item in items:
        cost[item.path] += sum(SECONDS_PER_FIXTURE.get(name, 0) for name in item.fixturenames)
    items.sort(key=lambda item: -cost[item.path])
