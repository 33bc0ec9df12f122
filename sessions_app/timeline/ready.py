"""The finished work that waits for a person to keep or discard it."""

from dataclasses import dataclass
from pathlib import PurePath

from django.db.models import Q, QuerySet

from sessions_app.models import Session
from sessions_app.review import overlaps
from sessions_app.timeline import standing
from sessions_app.timeline.activity import Activity
from sessions_app.timeline.reports import opening_of_answer
from sessions_app.timeline.scope import EVERYTHING, Scope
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


def waiting(scope: Scope = EVERYTHING) -> QuerySet[Session]:
    """Less those that are at work, that changed nothing, or that are listed as needing a person."""
    undecided = scope.narrow(Session.objects.for_reading().with_review(Review.OPEN), root="")
    at_work = Session.objects.filter(state__in=OPEN_TURN).values("root")
    return undecided.filter(needs_person=False).exclude(files_changed=0).exclude(pk__in=at_work)


def listed(scope: Scope = EVERYTHING) -> list[Ready]:
    """Oldest first, so that a newcomer moves no button. At most three queries."""
    sessions = waiting(scope).annotate(opening=opening_of_answer())
    oldest = list(sessions.order_by("created_at", "id")[:MAX_ROWS])
    hidden: list[Session] = []
    if scope.filters:
        # A conflict with a colleague's work matters no less because that row is out of view.
        beside = waiting().filter(repository__in={session.repository for session in oldest})
        unseen = beside.exclude(pk__in=[session.pk for session in oldest])
        hidden = list(unseen.order_by("created_at", "id")[:MAX_ROWS])
    shared = overlaps.among([*oldest, *hidden])
    return [Ready(s, first_lines(s.opening or "", 1), shared.get(s.pk, [])) for s in oldest]


def next_to(session: Session, scope: Scope, backwards: bool = False) -> Session | None:
    """The row below or above this session's, which may itself be gone. The list wraps round."""
    order = ("-created_at", "-id") if backwards else ("created_at", "id")
    others = waiting(scope).exclude(pk=session.pk).order_by(*order)
    beyond = "lt" if backwards else "gt"
    later = Q(**{f"created_at__{beyond}": session.created_at})
    later |= Q(created_at=session.created_at, **{f"id__{beyond}": session.pk})
    return others.filter(later).first() or others.first()
