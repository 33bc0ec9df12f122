from contextlib import closing

import pytest
from msgspec.structs import replace

from sessions_app.config.schema import Tools
from sessions_app.models import Turn
from tests.pages.conftest import operator
from tests.support.waiting import PATIENCE_SECONDS
from workers.engine import Engine
from workers.lab import TRANSPORTS, Lab

__all__ = ["operator"]


@pytest.fixture
def set_up(settings):
    def change(**tables):
        settings.TURNWATCH = replace(settings.TURNWATCH, **tables)

    return change


@pytest.fixture
def project(tmp_path, set_up):
    """A folder under the roots that passes for a repository."""
    top = tmp_path / "projects/app"
    (top / ".git").mkdir(parents=True)
    set_up(tools=Tools(workspace_roots=[str(top.parent)]))
    return top


def put(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())


class Rig:
    """A worker in this process, and a simulated provider named after each protocol."""

    def __init__(self, record, lab, engine):
        self.record, self.lab, self.engine = record, lab, engine

    def start(self, prompt="Go.", protocol="openai-chat", **options):
        return self.record.start(prompt, model=f"{protocol}/simulated", **options)

    def carry(self, session):
        return self.engine.run_turn(self.record.turn(session).pk)

    def finish(self, session):
        """Runs the tree until nothing is due. Returns the session's calls."""
        while turn := Turn.objects.due().filter(session__root=session.root_id).first():
            self.engine.run_turn(turn.pk).result(PATIENCE_SECONDS)
        return self.record.calls(session)


@pytest.fixture
def rig(transactional_db, record, configure):
    with Lab() as lab, closing(Engine(slots=2)) as engine:
        protocols = dict.fromkeys(protocol for protocol, _ in TRANSPORTS)
        configure(providers={p: lab.provider(p, context_window=1_000_000) for p in protocols})
        yield Rig(record, lab, engine)
        assert [seen.rejection for seen in lab.rejected] == []
