"""The finished work that waits for a person to keep or discard it."""

from dataclasses import dataclass
from pathlib import PurePath

from django.db.models import QuerySet

from sessions_app.models import Session
from sessions_app.review import overlaps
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
    # The other rows that change some of the same files.
    rivals: list[overlaps.Overlap]

    @property
    def conflicts(self) -> list[overlaps.Overlap]:
        return [rival for rival in self.rivals if rival.conflicts]

    @property
    def check(self) -> Activity | None:
        return standing.of_check(self.session, briefly=True)

    @property
    def project(self) -> str:
        return PurePath(self.session.repository).name


def waiting() -> QuerySet[Session]:
    """Less those that are at work, that changed nothing, or that are listed as needing a person."""
    undecided = Session.objects.for_reading().with_review(Review.OPEN)
    at_work = Session.objects.filter(state__in=OPEN_TURN).values("root")
    return undecided.filter(needs_person=False).exclude(files_changed=0).exclude(pk__in=at_work)


def listed() -> list[Ready]:
    """Oldest first, so that a newcomer moves no button. At most two queries."""
    sessions = waiting().annotate(opening=opening_of_answer())
    oldest = list(sessions.order_by("created_at", "id")[:MAX_ROWS])
    shared = overlaps.among(oldest)
    return [Ready(s, first_lines(s.opening or "", 1), shared.get(s.pk, [])) for s in oldest]
