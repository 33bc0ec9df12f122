"""Starts the demo's sessions, and kills the worker of one of them in mid-reply."""

import os
import subprocess
import sys
import time
from pathlib import Path

from django.db import connection

from sessions_app import catalog, lifecycle
from sessions_app.ids import new_id
from sessions_app.models import Chunk, Turn
from sessions_app.vocabulary import ErrorKind
from workers.demo import fleet, project

CHECKPOINTS_BEFORE_THE_KILL = 8
PATIENCE_SECONDS = 60


def play(actor: str) -> None:
    try:
        for story in fleet.ON_ANY_WORKER:
            begin(story, actor)
        _lose_a_worker(actor)
    finally:
        connection.close()


def begin(story: fleet.Story, actor: str) -> Turn:
    session = lifecycle.create_session(
        model=catalog.DEMO_MODEL, actor=actor, title=story.title, approvals=story.approvals
    )
    project.write_to(Path(session.workspace))
    return lifecycle.submit_prompt(session.pk, story.prompt, actor)


def _lose_a_worker(actor: str) -> None:
    owner = f"demo-{new_id()}"
    # This very installation: the current folder may hold another package named `workers`.
    command = [sys.executable, "-P", "-m", "workers.demo.casualty", owner, actor]
    env = os.environ | {"PYTHONPATH": str(Path(__file__).resolve().parents[2])}
    written = Chunk.objects.filter(part__attempt__turn__worker__owner=owner)
    deadline = time.monotonic() + PATIENCE_SECONDS
    with subprocess.Popen(command, stdin=subprocess.PIPE, env=env) as worker:
        while time.monotonic() < deadline and written.count() < CHECKPOINTS_BEFORE_THE_KILL:
            time.sleep(0.25)
        worker.kill()
    lifecycle.abort_turns_of(owner, ErrorKind.WORKER_LOST)
