import asyncio
from contextlib import closing
from pathlib import Path

import pytest

from sessions_app import lifecycle
from tests.support.waiting import PATIENCE_SECONDS
from workers import tools
from workers.engine import Engine
from workers.lab import Lab, reply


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


class Turn:
    """A session whose model makes one call in each step. Its workspace holds the file `a`."""

    def __init__(self, record, lab, engine, calls, approvals):
        self._record, self._engine = record, engine
        self.script = lab.steps("", *map(reply, calls), reply("Done."))
        self.session = record.start(model="lab/simulated", approvals=approvals)
        self.file = Path(self.session.workspace, "a")
        self.file.parent.mkdir(parents=True, exist_ok=True)
        self.file.write_text("one\ntwo\n")

    @property
    def last(self):
        return self._record.calls(self.session)[-1]

    def start(self):
        return self._engine.run_turn(self._record.turn(self.session).pk)

    def go(self):
        self.start().result(PATIENCE_SECONDS)
        return self.last

    def approve(self):
        lifecycle.approve(self.last.pk, "ada")
        return self.go()


@pytest.fixture
def turn(record, configure):
    """Makes a `Turn` on an engine in this process. The test needs a transactional database."""
    with Lab() as lab, closing(Engine(slots=1)) as engine:
        configure(providers={"lab": lab.provider(context_window=1_000_000)})
        yield lambda *calls, approvals="ask": Turn(record, lab, engine, calls, approvals)
