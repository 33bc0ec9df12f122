"""Writes that are too large for one transaction.

While they last, a tree's `source` says so. That makes it a mirror, which nothing runs or sweeps,
and lets the next import or prune finish what a crash left behind.
"""

import time
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any
from uuid import UUID

from django.db import connection, transaction
from django.db.models import QuerySet

from sessions_app.models import (
    Attempt,
    Event,
    Note,
    OutputPiece,
    Part,
    RequestBlock,
    SearchEntry,
    Session,
    Turn,
)

IMPORTING = "importing"
PRUNING = "pruning"
IN_TRANSIT = (IMPORTING, PRUNING)
ROWS_PER_BATCH = 500
MAX_PAUSE_SECONDS = 0.15


@contextmanager
def batch() -> Iterator[None]:
    """SQLite has no queue for its write lock, so a pause gives other writers their turn."""
    began = time.monotonic()
    with transaction.atomic():
        yield
    if connection.vendor == "sqlite" and not connection.in_atomic_block:
        time.sleep(min(time.monotonic() - began, MAX_PAUSE_SECONDS))


def erase(
    root_ids: Collection[UUID], within: Callable[[], AbstractContextManager[None]] = batch
) -> None:
    """Delete trees from their leaves up, so that no single cascade is long."""
    sessions = Session.objects.filter(root__in=root_ids)
    contents: list[Any] = [Event, SearchEntry, RequestBlock, Note, Part, Attempt, Turn]
    _delete(OutputPiece.objects.filter(part__session__in=sessions), within)
    for model in contents:
        _delete(model.objects.filter(session__in=sessions), within)
    _delete(sessions.order_by("-depth"), within)


def _delete(rows: QuerySet[Any], within: Callable[[], AbstractContextManager[None]]) -> None:
    while ids := list(rows.values_list("pk", flat=True)[:ROWS_PER_BATCH]):
        with within():
            rows.model.objects.filter(pk__in=ids).only("pk").delete()
