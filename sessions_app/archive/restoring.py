"""Stores an export under its own ids, so that importing it again adds nothing."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from uuid import UUID

from django.db import DataError, IntegrityError, transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from sessions_app import search
from sessions_app.archive import batches, contents, format, rows
from sessions_app.archive.adopting import adopt
from sessions_app.archive.parsing import damaged, parse
from sessions_app.models import Session
from sessions_app.refusals import Conflict, Refused
from sessions_app.text import clip


def restore(document: object, actor: str) -> list[UUID]:
    """Returns the sessions' ids, the top one first. A tree that is here already is left alone."""
    export = parse(document)
    if here := _already_here(export):
        return here
    work = _Import(export)
    is_small = sum(len(session.events) for session in export.sessions) <= batches.ROWS_PER_BATCH
    try:
        contents.store_contents(export)
        # A small tree is never seen half stored.
        with transaction.atomic() if is_small else nullcontext():
            work.store()
            with work.step("$"):
                adopt(export, actor)
    except BaseException as error:
        with suppress(Conflict):
            work.undo()
        contents.forget_contents(work.root_id)
        # Two imports of one file may have raced, and the other won.
        if isinstance(error, Refused) and (here := _already_here(export)):
            return here
        raise
    return [session.id for session in export.sessions]


def is_here(document: object) -> bool:
    """Whether `restore` would leave the record as it is."""
    return bool(_already_here(parse(document)))


def _already_here(export: format.Export) -> list[UUID]:
    top, *below = (_stored_as(entry) for entry in export.sessions)
    if top is None and any(below):
        raise Conflict(
            f"Session {next(filter(None, below))} of this export is already here, "
            "in a tree of its own."
        )
    return [pk for pk in (top, *below) if pk]


def _stored_as(entry: format.Session) -> UUID | None:
    same = Q(pk=entry.id)
    if entry.external_id:
        same |= Q(source=entry.source, external_id=entry.external_id) & ~Q(external_id="")
    whole = Session.objects.filter(same).exclude(source__in=batches.IN_TRANSIT)
    return whole.values_list("pk", flat=True).first()


class _Import:
    """Marks the root's `request_digest` with a token of its own, and checks that before each write.

    A later import of the same tree replaces the token, which makes this one stop.
    """

    def __init__(self, export: format.Export) -> None:
        self.export = export
        self.root_id = export.sessions[0].id
        self.token = secrets.token_hex(16)

    def store(self) -> None:
        leftover = Session.objects.filter(pk=self.root_id, source__in=batches.IN_TRANSIT)
        if leftover.update(request_digest=self.token):
            self.undo()
        sessions = rows.session_rows(self.export)
        sessions[0].request_digest = self.token
        with _blaming("$.sessions"), batches.batch():
            Session.objects.bulk_create(sessions, batches.ROWS_PER_BATCH)
            for session in sessions:
                search.index_title(session)
        for index, entry in enumerate(self.export.sessions):
            self._store_contents(entry, f"$.sessions[{index}]")

    def undo(self) -> None:
        if self._marked_root().exists():
            batches.erase([self.root_id], lambda: self.step("$"))

    @contextmanager
    def step(self, place: str) -> Iterator[None]:
        with _blaming(place), batches.batch():
            if not self._marked_root().update(updated_at=timezone.now()):
                raise Conflict("Another import of this session has taken over.")
            yield

    def _store_contents(self, entry: format.Session, place: str) -> None:
        size = batches.ROWS_PER_BATCH
        for table in rows.content_rows(entry):
            for start in range(0, len(table), size):
                some = table[start : start + size]
                with self.step(place):
                    type(some[0])._default_manager.bulk_create(some)
                    search.index_rows(some)

    def _marked_root(self) -> QuerySet[Session]:
        return Session.objects.filter(
            pk=self.root_id, source__in=batches.IN_TRANSIT, request_digest=self.token
        )


@contextmanager
def _blaming(place: str) -> Iterator[None]:
    """The database's constraints hold the laws for a file's rows too."""
    try:
        yield
    except (IntegrityError, DataError, OverflowError) as error:
        cause = clip(str(error).partition("\n")[0], 200)
        raise damaged(place, f"the record refuses its rows ({cause})") from None
