import asyncio

import pytest

from workers import tools


@pytest.fixture
def workspace(tmp_path):
    folder = tmp_path / "workspace"
    folder.mkdir()
    return folder


@pytest.fixture
def live():
    return []


@pytest.fixture
def use(workspace, live):
    def run(name, hidden_env=frozenset(), **input):
        return asyncio.run(
            tools.run(
                name, input, workspace=workspace, hidden_env=hidden_env, on_output=live.append
            )
        )

    return run
