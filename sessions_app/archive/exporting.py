"""Reads a session and its descendants, as they were at one moment, into the export format."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from uuid import UUID

import msgspec
from django.db import connection, transaction
from django.db.models import F, QuerySet
from django.utils import timezone

from sessions_app import models
from sessions_app.archive import format
from sessions_app.archive.batches import IN_TRANSIT
from sessions_app.refusals import Conflict, NotFound
from sessions_app.vocabulary import PartType

Row = dict[str, Any]


def export(session_id: UUID) -> bytes:
    """JSON in UTF-8. A subagent becomes the top of a tree of its own."""
    with _one_moment():
        sessions = _subtree(session_id)
        entries = _with_contents(sessions)
    top = entries[0]
    top.parent_id = None
    for turn in top.turns:
        turn.call_id = turn.delivery = None
    document = format.Export(
        format=format.NAME, version=format.VERSION, exported_at=timezone.now(), sessions=entries
    )
    return msgspec.json.format(msgspec.json.encode(document), indent=1) + b"\n"


def file_name(session_id: UUID) -> str:
    return f"turnwatch-{session_id}.json"


@contextmanager
def _one_moment() -> Iterator[None]:
    """A snapshot that takes no lock, so that running sessions do not wait for it."""
    if connection.in_atomic_block:
        yield
    elif connection.vendor == "sqlite":
        with connection.cursor() as cursor:
            cursor.execute("BEGIN DEFERRED")  # Django's own would take the write lock.
            try:
                yield
            finally:
                cursor.execute("ROLLBACK")
    else:
        with transaction.atomic(), connection.cursor() as cursor:
            cursor.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ READ ONLY")
            cursor.execute("SET LOCAL idle_in_transaction_session_timeout = 0")
            yield


def _subtree(top_id: UUID) -> list[Row]:
    tree = models.Session.objects.filter(root__tree=top_id).order_by("depth", "pk")
    found: dict[UUID, Row] = {}
    for row in tree.values():
        if row["id"] == top_id or row["parent_id"] in found:
            found[row["id"]] = dict(row)
    if not found:
        raise NotFound("There is no such session.")
    if found[top_id]["source"] in IN_TRANSIT:
        raise Conflict("This session is being imported or pruned.")
    return list(found.values())


def _with_contents(sessions: list[Row]) -> list[format.Session]:
    ids = [session["id"] for session in sessions]
    captures = _grouped(models.Capture.objects.filter(attempt__session__in=ids), "attempt_id")
    deliveries = _grouped(
        models.Delivery.objects.filter(child_turn__session__in=ids), "child_turn_id"
    )
    parts = _parts(ids)

    def of(model: Any, link: str, *order: Any) -> dict[UUID, list[Row]]:
        return _grouped(model.objects.filter(session__in=ids).order_by(*order), link)

    attempts = of(models.Attempt, "turn_id", "position")
    turns = of(models.Turn, "session_id", F("position").asc(nulls_last=True), "created_at", "pk")
    notes = of(models.Note, "session_id", "created_at")
    events = of(models.Event, "session_id", "seq")
    blocks = of(models.RequestBlock, "session_id", "pk")
    for session in sessions:
        pk = session["id"]
        session.update(turns=turns[pk], notes=notes[pk], events=events[pk])
        session["request_blocks"] = blocks[pk]
        for turn in turns[pk]:
            turn["attempts"] = attempts[turn["id"]]
            turn["delivery"] = next(iter(deliveries[turn["id"]]), None)
            for attempt in turn["attempts"]:
                attempt["parts"] = parts[attempt["id"]]
                attempt["capture"] = next(iter(captures[attempt["id"]]), None)
    return msgspec.convert(sessions, list[format.Session])


def _parts(session_ids: list[UUID]) -> dict[UUID, list[Row]]:
    """An open part carries what had streamed so far."""
    chunks = models.Chunk.objects.filter(part__session__in=session_ids, part__ended_at=None)
    streamed = _grouped(chunks.order_by("offset"), "part_id")
    stored = models.Part.objects.filter(session__in=session_ids).order_by("index")
    parts = _grouped(stored, "attempt_id")
    for part in (part for group in parts.values() for part in group if part["id"] in streamed):
        field = "output" if part["type"] == PartType.TOOL else "text"
        part[field] += "".join(chunk["text"] for chunk in streamed[part["id"]])
    return parts


def _grouped(rows: QuerySet[Any], link: str) -> dict[UUID, list[Row]]:
    groups: dict[UUID, list[Row]] = defaultdict(list)
    for row in rows.values():
        groups[row[link]].append(row)
    return groups
