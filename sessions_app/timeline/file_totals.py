"""A tree's totals are its last snapshot's, so they are unknown while a cut call awaits the next."""

from collections.abc import Iterable
from uuid import UUID

from sessions_app.models import Part, Session
from sessions_app.timeline.views import SessionView


def in_doubt(sessions: Iterable[Session]) -> set[UUID]:
    """One query, or none if none of them has totals."""
    with_totals = [session.pk for session in sessions if session.files_changed is not None]
    awaited = Part.objects.filter(files_due=True, files__changes__isnull=True)
    roots = awaited.filter(session__root__in=with_totals).values_list("session__root", flat=True)
    return set(roots.order_by())


def views_of(sessions: list[Session]) -> list[SessionView]:
    views, doubted = [SessionView.of(session) for session in sessions], in_doubt(sessions)
    for view in views:
        if view.id in doubted:
            view.files_changed = view.lines_added = view.lines_removed = None
    return views
