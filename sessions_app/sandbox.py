"""A session's sandbox: its bounds, whether this machine can hold it, and how it is described."""

import os
from dataclasses import replace
from pathlib import Path
from urllib.parse import urlsplit
from uuid import UUID

from django.conf import settings

from sessions_app import workspaces
from sessions_app.config.loading import FILE_NAME
from sessions_app.models import Session
from sessions_app.refusals import Conflict
from sessions_app.review import cloning
from sessions_app.tools.sandbox import environment
from sessions_app.tools.sandbox.bounds import Bounds
from sessions_app.vocabulary import Sandbox

_PRIVATE_FOLDERS = ".sandboxes"
# Each names a file of keys.
_KEY_FILE_VARIABLES = (
    "TURNWATCH_CONFIG",
    "GOOGLE_APPLICATION_CREDENTIALS",
    "AWS_SHARED_CREDENTIALS_FILE",
    "AWS_WEB_IDENTITY_TOKEN_FILE",
)


def bounds_for(session: Session) -> Bounds | None:
    """None where the sandbox is off."""
    if session.sandbox == Sandbox.OFF:
        return None
    project = cloning.top_of(session)
    is_a_persons = not project.is_relative_to(workspaces.scratch_folder(session.root_id))
    return replace(
        _bounds_of_the_settings(project, _private_folder(session.root_id)),
        is_a_persons=is_a_persons,
        checkout=_checkout_around(project) if is_a_persons else None,
        borrowed=tuple(cloning.borrowed(session)),
    )


def unavailable() -> str:
    """Why this machine cannot hold a sandbox, and how to mend that. Empty if it can.

    It starts one to find out, until that has worked once.
    """
    from sessions_app.tools.sandbox import launching

    return launching.unavailable(_bounds_of_the_settings(Path(), Path()).open_to_models)


def require(session: Session) -> None:
    """Law 13: a session that asked for a sandbox gets one, or runs nothing."""
    if session.sandbox != Sandbox.OFF and (cause := unavailable()):
        raise Conflict(f"Nothing was run. {cause}")


def forget(root_id: UUID) -> None:
    """Removes the home and the temporary folder of a tree's commands."""
    cloning.erase(_private_folder(root_id))


def briefing(session: Session) -> str:
    """For the system prompt. Empty where the sandbox is off."""
    if session.sandbox == Sandbox.OFF:
        return ""
    hosts = ", ".join(settings.TURNWATCH.sandbox.hosts)
    network = f"Through a proxy it reaches only {hosts}." if hosts else "It has no network."
    return (
        "Commands run in a sandbox. It can write to the workspace and to a /tmp and a home of its "
        f"own, and sees little else but the system. {network} Do not try to get round a block: "
        "say what you needed."
    )


def _checkout_around(project: Path) -> Path | None:
    """Git must see all of it, or a commit would take the rest for deleted."""
    top = workspaces.top_of(project)
    # People keep their dotfiles in a repository, which is no reason to show their home.
    return None if top == project or Path.home().resolve().is_relative_to(top) else top


def _bounds_of_the_settings(project: Path, private: Path) -> Bounds:
    chosen = settings.TURNWATCH.sandbox
    return Bounds(
        project,
        private,
        hosts=tuple(chosen.hosts),
        readable=_paths(chosen.readable) + environment.authorities(os.environ),
        writable=_paths(chosen.writable),
        secrets=_secrets(),
        roots=_paths(settings.TURNWATCH.tools.workspace_roots),
    )


def _private_folder(root_id: UUID) -> Path:
    return Path(settings.WORKSPACES_DIR, _PRIVATE_FOLDERS, str(root_id))


def _paths(given: list[str]) -> tuple[Path, ...]:
    return tuple(Path(path).expanduser().absolute() for path in given)


def _secrets() -> tuple[Path, ...]:
    # The settings file is named too, since it may be a link that leads out of the data folder.
    places = [
        str(settings.DATA_DIR),
        str(settings.WORKSPACES_DIR),
        f"{settings.DATA_DIR}/{FILE_NAME}",
    ]
    places += (os.environ[name] for name in _KEY_FILE_VARIABLES if os.environ.get(name))
    database = settings.DATABASES["default"]
    if str(database["ENGINE"]).endswith("sqlite3"):
        places += (f"{database['NAME']}{suffix}" for suffix in ("", "-wal", "-shm"))
    if (redis := urlsplit(settings.REDIS_URL)).scheme == "unix":
        places.append(redis.path)
    return _paths(places)
