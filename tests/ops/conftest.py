import pytest

from tests.support.processes import Port
from tests.support.stack import environment_for, turnwatch


class Cli:
    """`turnwatch` on a data folder that nothing has used yet."""

    def __init__(self, folder):
        self.folder = folder

    def output(self, *arguments, **env):
        return turnwatch(*arguments, env=environment_for(self.folder, **env)).stdout

    def refusal(self, *arguments, status=1, **env):
        done = turnwatch(*arguments, env=environment_for(self.folder, **env), status=status)
        assert done.stdout == ""
        assert done.stderr.count("\n") == 1, done.stderr
        return done.stderr.strip()


@pytest.fixture
def cli(tmp_path):
    return Cli(tmp_path / "data")


@pytest.fixture
def closed_port():
    port = Port()
    yield port.number
    port.release()
