import os
from pathlib import Path

import pytest
from msgspec.structs import replace

from sessions_app import lifecycle
from sessions_app.files import measuring, surveying
from sessions_app.review import cloning
from sessions_app.values import ToolResult
from tests.review.repositories import make_repository, write
from tests.support.record import call


@pytest.fixture
def projects(record, settings, tmp_path, monkeypatch):
    """The one workspace root. The person who runs Turnwatch has no git identity."""
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    folder = tmp_path.resolve() / "projects"
    folder.mkdir()
    tools = replace(settings.TURNWATCH.tools, workspace_roots=[str(folder)])
    settings.TURNWATCH = replace(settings.TURNWATCH, tools=tools)
    settings.WORKSPACES_DIR = tmp_path.resolve() / "workspaces"
    return folder


@pytest.fixture
def source(projects):
    return make_repository(projects / "app")


@pytest.fixture
def isolate(record):
    """An idle session with its clone ready, and its workspace."""

    def start(folder, **options):
        options = {"title": "Fix it", "isolation": "branch", **options}
        session = record.start(None, workspace=str(folder), **options)
        cloning.prepare(session)
        return session, Path(session.workspace)

    return start


class Agent:
    """Plays the worker's part, with real files."""

    def __init__(self, record):
        self.record = record

    def start(self, folder, **options):
        session = self.record.start("Fix it", workspace=str(folder), **options)
        return self.prepare(session) if cloning.is_needed(session) else session

    def prepare(self, session):
        step = self.record.advance(session)
        result = ToolResult(True, cloning.prepare(session))
        lifecycle.finish_tool(self.record.lease(session), step.call.pk, result)
        return session

    def change(self, session, files):
        """One step, with one command that writes these files. Returns its attempt."""
        reply = self.record.stream(session, call("shell", command=f"change {' '.join(files)}"))
        reply.end()
        part_id = reply.drafts[0][0]
        before = measuring.before(surveying.known_of(session.root_id), part_id, None, None)
        lifecycle.advance(reply.lease, follows_files=True, before=before)
        write(Path(session.workspace), files)
        after = measuring.after(surveying.known_of(session.root_id), before, True)
        lifecycle.finish_tool(reply.lease, part_id, ToolResult(True, "done"), after)
        return reply.attempt


@pytest.fixture
def agent(record, projects):
    return Agent(record)
