"""Starts another tool's own resume. The process is the tool's from then on, and outlives ours."""

import fcntl
import os
import subprocess
import threading
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import IO

from django.conf import settings

from sessions_app.config.vendors import ROUTING_VARIABLES
from sessions_app.inheritance import environment_without, variables_named
from sessions_app.models import Session
from sessions_app.refusals import Conflict
from sessions_app.setup import reloading
from sessions_app.text import clip, storable

# A program that is wrongly set up ends within this time, and its complaint is shown.
FAILS_WITHIN_SECONDS = 1.5
_QUOTED_BYTES = 400


def environment(passed_on: Collection[str]) -> dict[str, str]:
    """The tool would prefer Turnwatch's key to its own login, or send that to our gateway."""
    inherited = environment_without(ROUTING_VARIABLES | reloading.secret_variables())
    return inherited | variables_named(passed_on)


def start(command: list[str], session: Session, env: dict[str, str]) -> None:
    """Raises a `Conflict` unless it has started."""
    if not (Path(session.workspace).is_absolute() and Path(session.workspace).is_dir()):
        raise Conflict(f"This session's folder is not on this machine: {session.workspace}")
    turns_before = session.turns.count()
    with _log_of(session).open("ab+") as log:
        _hold(log)
        process = _spawn(command, session.workspace, env, log)
        with suppress(subprocess.TimeoutExpired):
            process.wait(FAILS_WITHIN_SECONDS)
        if process.returncode and session.turns.count() == turns_before:
            ending = f"{command[0]} ended with status {process.returncode}"
            raise Conflict(f"{ending}. {_last_words(log)}".strip())
    threading.Thread(target=process.wait, name="resumed", daemon=True).start()


def _log_of(session: Session) -> Path:
    folder = Path(settings.DATA_DIR) / "resumed"
    folder.mkdir(mode=0o700, exist_ok=True)
    return folder / f"{session.pk}.log"


def _hold(log: IO[bytes]) -> None:
    """The process inherits the lock, so it counts as alive even before the tool says so."""
    try:
        fcntl.flock(log, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise Conflict("The process that was started to resume this is still running.") from None
    log.truncate(0)


def _spawn(
    command: list[str], folder: str, env: dict[str, str], log: IO[bytes]
) -> subprocess.Popen[bytes]:
    try:
        return subprocess.Popen(
            [
                Path(command[0]).expanduser() if command[0].startswith("~/") else command[0],
                *command[1:],
            ],
            cwd=folder,
            env=env | {"PWD": folder},
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    except OSError as error:
        advice = "Check `command` in its [[watch]] entry."
        raise Conflict(f"{command[0]} cannot be run: {error.strerror}. {advice}") from None


def _last_words(log: IO[bytes]) -> str:
    log.seek(max(0, log.seek(0, os.SEEK_END) - _QUOTED_BYTES))
    words = " ".join(storable(log.read().decode(errors="replace")).split())
    return f"It said: {clip(words, _QUOTED_BYTES)}" if words else ""
