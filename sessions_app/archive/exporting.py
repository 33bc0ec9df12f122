"""Writes a session and its descendants, as they were at one moment, a few rows at a time."""

import io
from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime
from itertools import islice
from typing import IO, Any
from uuid import UUID

import msgspec
from django.db.models import F, QuerySet
from django.utils import timezone
from msgspec import Struct
from msgspec.structs import asdict

from sessions_app import models
from sessions_app.archive import contents, format
from sessions_app.archive.batches import IN_TRANSIT
from sessions_app.models.process import lease_length
from sessions_app.models.snapshots import Snapshots
from sessions_app.refusals import Conflict, NotFound
from sessions_app.snapshot import one_moment
from sessions_app.vocabulary import PartType

Row = dict[str, Any]
# JSON text, in the pieces in which it is written.
Text = Iterator[bytes]

# How many rows are in memory at once: small ones, attempts, and ones that may be megabytes.
_MANY, _SOME, _FEW = 200, 20, 2


def write_export(session_id: UUID, file: IO[bytes]) -> None:
    """JSON in UTF-8. A subagent becomes the top of a tree of its own."""
    with one_moment():
        now = timezone.now()
        files = contents.Exporter()
        sessions = (_session(pk, pk == session_id, now, files) for pk in _subtree(session_id))
        head = {"format": format.NAME, "version": format.VERSION, "exported_at": now}
        for piece in _object(head, sessions=sessions):
            file.write(piece)
        file.write(b"\n")


def export(session_id: UUID) -> bytes:
    """All of it in memory, which only a small tree should be."""
    file = io.BytesIO()
    write_export(session_id, file)
    return file.getvalue()


def file_name(session_id: UUID) -> str:
    return f"turnwatch-{session_id}.json"


def _subtree(top_id: UUID) -> list[UUID]:
    tree = models.Session.objects.filter(root__tree=top_id).order_by("depth", "pk")
    sources: dict[UUID, str] = {}
    for pk, parent_id, source in tree.values_list("pk", "parent_id", "source"):
        if pk == top_id or parent_id in sources:
            sources[pk] = source
    if not sources:
        raise NotFound("There is no such session.")
    if sources[top_id] in IN_TRANSIT:
        raise Conflict("This session is being imported or pruned.")
    return list(sources)


def _session(pk: UUID, is_top: bool, now: datetime, files: contents.Exporter) -> Text:
    row = dict(models.Session.objects.values().get(pk=pk))
    row["original"] = models.Original.objects.filter(pk=pk).values().first()
    row["snapshots"] = Snapshots.objects.filter(pk=pk).values().first() if is_top else None
    if is_top:
        row["parent_id"] = None

    def own(model: Any, *order: Any) -> QuerySet[Any]:
        return model.objects.filter(session=pk).order_by(*order)  # type: ignore[no-any-return]

    turns = own(models.Turn, F("position").asc(nulls_last=True), "created_at", "pk")
    pieces = models.OutputPiece.objects.filter(part__session=pk).order_by("pk")
    return _checked_object(
        row,
        format.Session,
        turns=(_turn(turn, is_top, now) for page in _pages(turns, _SOME) for turn in page),
        notes=_plain(own(models.Note, "created_at"), format.Note, _SOME),
        events=_plain(own(models.Event, "seq"), format.Event, _MANY),
        request_blocks=_plain(own(models.RequestBlock, "pk"), format.RequestBlock, _MANY),
        output_pieces=_plain(pieces, format.OutputPiece, _FEW),
        file_contents=(_checked_object(each, format.FileContent) for each in files.rows_for(row)),
    )


def _turn(row: Row, is_top: bool, now: datetime) -> Text:
    if is_top:
        row["call_id"] = None
    else:
        row["delivery"] = models.Delivery.objects.filter(child_turn=row["id"]).values().first()
    if row["ended_at"] is None:
        # A turn that waits holds no lease. One whose lease ran out was last heard of as it renewed.
        expiry = row["lease_expires_at"]
        row["alive_at_export"] = expiry is None or expiry >= now
        row["last_alive_at"] = None if row["alive_at_export"] else expiry - lease_length()
    return _checked_object(row, format.Turn, attempts=_attempts(row["id"]))


def _attempts(turn_id: UUID) -> Iterator[Text]:
    for page in _pages(models.Attempt.objects.filter(turn=turn_id).order_by("position"), _SOME):
        ids = [row["id"] for row in page]
        captures = _grouped(models.Capture.objects.filter(attempt__in=ids), "attempt_id")
        parts = _parts(ids)
        for row in page:
            row |= {"parts": parts[row["id"]], "capture": next(iter(captures[row["id"]]), None)}
            yield _checked_object(row, format.Attempt)


def _parts(attempt_ids: list[UUID]) -> dict[UUID, list[Row]]:
    """An open part carries what had streamed so far."""
    stored = models.Part.objects.filter(attempt__in=attempt_ids).order_by("index")
    parts = _grouped(stored, "attempt_id")
    for part in (part for group in parts.values() for part in group if not part["ended_at"]):
        chunks = models.Chunk.objects.filter(part=part["id"]).order_by("offset")
        field = "output" if part["type"] == PartType.TOOL else "text"
        part[field] += "".join(chunks.values_list("text", flat=True))
    return parts


def _plain(rows: QuerySet[Any], shape: type[Struct], at_once: int) -> Iterator[Text]:
    return (_checked_object(row, shape) for page in _pages(rows, at_once) for row in page)


def _pages(rows: QuerySet[Any], size: int) -> Iterator[list[Row]]:
    """By way of their keys, since behind a connection pooler a cursor would fetch all at once."""
    keys = rows.values_list("pk", flat=True).iterator()
    while page := list(islice(keys, size)):
        found = {row["id"]: row for row in rows.model.objects.filter(pk__in=page).values()}
        yield [found[pk] for pk in page]


def _grouped(rows: QuerySet[Any], link: str) -> dict[UUID, list[Row]]:
    groups: dict[UUID, list[Row]] = defaultdict(list)
    for row in rows.values():
        groups[row[link]].append(row)
    return groups


def _checked_object(row: Row, shape: type[Struct], **lists: Iterable[Text]) -> Text:
    """It passes the check that an import makes, so a row that could not come back fails here."""
    fields = asdict(msgspec.convert(row | {name: [] for name in lists}, shape))
    return _object({name: fields[name] for name in fields if name not in lists}, **lists)


def _object(fields: Row, **lists: Iterable[Text]) -> Text:
    """Each item of `lists` begins a line."""
    yield msgspec.json.encode(fields).removesuffix(b"}")
    for name, items in lists.items():
        yield f',"{name}":['.encode()
        for index, item in enumerate(items):
            yield b",\n" if index else b"\n"
            yield from item
        yield b"]"
    yield b"}"
