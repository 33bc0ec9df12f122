"""The finished work that waits for a person to keep or discard it."""

from collections import Counter
from dataclasses import dataclass, field
from itertools import permutations
from pathlib import PurePath
from uuid import UUID

from django.db.models import QuerySet

from sessions_app.models import Session
from sessions_app.models.snapshots import Snapshots
from sessions_app.timeline import standing
from sessions_app.timeline.activity import Activity
from sessions_app.timeline.reports import opening_of_answer
from sessions_app.timeline.wording import first_lines
from sessions_app.transitions import OPEN_TURN
from sessions_app.vocabulary import Review

MAX_ROWS = 50


@dataclass
class Ready:
    session: Session
    # How its answer begins.
    says: str
    # The other rows that change some of the same files, and so may conflict with it.
    overlaps: list[Session] = field(default_factory=list)

    @property
    def check(self) -> Activity | None:
        return standing.of_check(self.session, briefly=True)

    @property
    def project(self) -> str:
        return PurePath(self.session.repository).name


def waiting() -> QuerySet[Session]:
    """Less those that are at work, that changed nothing, or that are listed as needing a person."""
    undecided = Session.objects.with_review(Review.OPEN).filter(needs_person=False)
    at_work = Session.objects.filter(state__in=OPEN_TURN).values("root")
    return undecided.exclude(files_changed=0).exclude(pk__in=at_work)


def listed() -> list[Ready]:
    """Oldest first, so that a newcomer moves no button. At most two queries."""
    sessions = waiting().for_reading().annotate(opening=opening_of_answer())
    rows = [
        Ready(session, first_lines(session.opening or "", 1))
        for session in sessions.order_by("created_at", "id")[:MAX_ROWS]
    ]
    paths = _paths([row.session for row in rows])
    for row, other in permutations((row for row in rows if row.session.pk in paths), 2):
        is_same_project = row.session.repository == other.session.repository
        if is_same_project and not paths[row.session.pk].isdisjoint(paths[other.session.pk]):
            row.overlaps.append(other.session)
    return rows


def _paths(sessions: list[Session]) -> dict[UUID, set[str]]:
    """Of those that share their repository with another."""
    sharers = Counter(session.repository for session in sessions)
    shared = [session.pk for session in sessions if sharers[session.repository] > 1]
    changes = Snapshots.objects.filter(pk__in=shared).values_list("pk", "changes")
    return {pk: {change["path"] for change in listed} for pk, listed in changes}
