"""Starts the demo's sessions, and kills a worker that is in mid-command and in mid-reply."""

import logging
import os
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from django.db import connection

from sessions_app import catalog, lifecycle
from sessions_app.files.git import GitFailed
from sessions_app.ids import new_id
from sessions_app.models import Chunk, Session, Turn
from sessions_app.vocabulary import ErrorKind, Isolation
from workers.demo import fleet, project

logger = logging.getLogger(__name__)

CHECKPOINTS_BEFORE_THE_KILL = 8
PATIENCE_SECONDS = 60


def play(actor: str) -> None:
    try:
        repository = _make_repository()
        for story in fleet.ON_ANY_WORKER:
            begin(story, actor, repository)
        _lose_a_worker(actor, repository)
    finally:
        connection.close()


def begin(story: fleet.Story, actor: str, repository: Path | None = None) -> Turn:
    return lifecycle.submit_prompt(set_up(story, actor, repository).pk, story.prompt, actor)


def set_up(story: fleet.Story, actor: str, repository: Path | None) -> Session:
    on_a_branch = story.is_isolated and repository is not None
    session = lifecycle.create_session(
        model=catalog.DEMO_MODEL,
        actor=actor,
        title=story.title,
        workspace=str(repository) if on_a_branch else "",
        isolation=Isolation.BRANCH if on_a_branch else Isolation.NONE,
        approvals=story.approvals,
        check=story.check,
        check_retries=1,
    )
    if not on_a_branch:
        project.write_to(Path(session.workspace))
    return session


def _make_repository() -> Path | None:
    try:
        return project.make_repository()
    except GitFailed as error:
        logger.warning("The demo plays without branches, so it has nothing to keep. %s", error)
        return None


def _lose_a_worker(actor: str, repository: Path | None) -> None:
    owner = f"demo-{new_id()}"
    # This very installation: the current folder may hold another package named `workers`.
    command = [sys.executable, "-P", "-m", "workers.demo.casualty", owner, actor]
    command.append(str(repository or ""))
    env = os.environ | {"PYTHONPATH": str(Path(__file__).resolve().parents[2])}
    turns = Turn.objects.filter(worker__owner=owner)
    reply = Chunk.objects.filter(
        part__attempt__turn__in=turns.filter(session__title=fleet.ABORTED.title)
    )

    def command_has_written() -> bool:
        folders = turns.values_list("session__workspace", flat=True)
        return any(Path(folder, fleet.WRITTEN_BEFORE_THE_KILL).exists() for folder in folders)

    with subprocess.Popen(command, stdin=subprocess.PIPE, env=env, bufsize=0) as worker:
        assert worker.stdin
        # The reply is short, so it begins only once the command is where it should be cut.
        _await(command_has_written, worker)
        with suppress(BrokenPipeError):
            worker.stdin.write(b"\n")
        _await(lambda: reply.count() >= CHECKPOINTS_BEFORE_THE_KILL, worker)
        worker.kill()
    lifecycle.abort_turns_of(owner, ErrorKind.WORKER_LOST)


def _await(condition: Callable[[], bool], worker: subprocess.Popen[bytes]) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while time.monotonic() < deadline and worker.poll() is None and not condition():
        time.sleep(0.25)
