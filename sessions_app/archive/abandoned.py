"""Clears what a process made on disk for a session, before it was killed and stored none."""

import time
from contextlib import suppress
from pathlib import Path
from uuid import UUID

from django.conf import settings

from sessions_app.models import Session
from sessions_app.review import forks

# Younger ones may be about to get their session.
AFTER_SECONDS = 3600


def clear_abandoned(after_seconds: float = AFTER_SECONDS) -> None:
    owned = set(Session.objects.filter(parent=None).values_list("pk", flat=True))
    made_before = time.time() - after_seconds
    for mark in _named_by_ids(forks.marks(), made_before).values():
        forks.clear(mark)
    for pk, folder in _named_by_ids(Path(settings.WORKSPACES_DIR), made_before).items():
        if pk not in owned:
            with suppress(OSError):  # One with files is a scratch folder that outlived its session.
                folder.rmdir()


def _named_by_ids(folder: Path, made_before: float) -> dict[UUID, Path]:
    found = {}
    for path in folder.glob("*"):
        with suppress(FileNotFoundError, ValueError):  # Gone meanwhile, or named by no id.
            if path.stat().st_mtime < made_before:
                found[UUID(path.name)] = path
    return found
