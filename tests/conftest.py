import pytest

from dashboard.data_folder import DataFolder
from dashboard.supervisor import valkey
from dashboard.supervisor.processes import GuardedProcess
from tests.support.waiting import wait_until

pytest_plugins = ["tests.support.record"]


@pytest.fixture(scope="session", autouse=True)
def embedded_redis():
    """The real Valkey that `settings.REDIS_URL` names, one for each pytest process."""
    socket_path = DataFolder.open().redis_socket()
    server = GuardedProcess(valkey.command(socket_path))
    wait_until(lambda: valkey.answers(socket_path), "Valkey to start")
    yield server
    server.kill()
