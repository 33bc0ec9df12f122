import os
from pathlib import Path

import pytest
from msgspec.structs import replace

from sessions_app.review import cloning
from tests.review.repositories import make_repository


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
