"""The finished work that waits for a person to keep or discard it."""

from dataclasses import dataclass
from uuid import UUID

from django.db.models import Case, F, Q, QuerySet, When

from sessions_app.models import Session
from sessions_app.review import overlaps, starting
from sessions_app.timeline import file_totals, standing
from sessions_app.timeline.activity import Activity
from sessions_app.timeline.reports import opening_of_answer
from sessions_app.timeline.scope import EVERYTHING, Scope
from sessions_app.timeline.wording import gist, whose
from sessions_app.transitions import OPEN_TURN
from sessions_app.vocabulary import CheckState, Review

MAX_ROWS = 50


@dataclass
class Ready:
    session: Session
    # How its answer begins.
    says: str
    # The other rows that change some of the same files, and kept work that it conflicts with.
    rivals: list[overlaps.Overlap]
    # The title of the session whose files it began with. Keep takes those along.
    builds_on: str

    @property
    def conflicts(self) -> list[overlaps.Overlap]:
        return [rival for rival in self.rivals if rival.conflicts]

    @property
    def check(self) -> Activity | None:
        return standing.of_check(self.session, briefly=True)

    @property
    def whose(self) -> str:
        return whose(self.session.repository, self.session.created_by)


def waiting(scope: Scope = EVERYTHING) -> QuerySet[Session]:
    """Less those that are at work, that changed nothing, or that are listed as needing a person."""
    undecided = scope.narrow(Session.objects.for_reading().with_review(Review.OPEN), root="")
    at_work = Session.objects.filter(state__in=OPEN_TURN).values("root")
    return undecided.filter(needs_person=False).exclude(files_changed=0).exclude(pk__in=at_work)


def listed(scope: Scope = EVERYTHING) -> list[Ready]:
    """Oldest first, so that a newcomer moves no button. At most five queries."""
    if_it_did_any = Case(When(after__files_changed=0, then=None), default=F("after__title"))
    sessions = waiting(scope).annotate(opening=opening_of_answer(), earlier=if_it_did_any)
    oldest = list(sessions.order_by("created_at", "id")[:MAX_ROWS])
    if not oldest:
        return []
    hidden: list[Session] = []
    if scope.filters:
        # A conflict with a colleague's work matters no less because that row is out of view.
        beside = waiting().filter(repository__in={session.repository for session in oldest})
        unseen = beside.exclude(pk__in=[session.pk for session in oldest])
        hidden = list(unseen.order_by("created_at", "id")[:MAX_ROWS])
    shared = overlaps.among([*oldest, *hidden, *_kept_since_the_start_of(oldest[0])])
    doubted = file_totals.in_doubt(oldest)
    rows = []
    for session in oldest:
        if session.pk in doubted:
            session.files_changed = None
        earlier = session.earlier if session.earlier and starting.stored(session.pk) else ""
        rows.append(
            Ready(session, gist(session.opening or ""), shared.get(session.pk, []), earlier)
        )
    return rows


def rivals_on_finishing(root: Session) -> list[overlaps.Overlap]:
    if root.review != Review.OPEN or not root.files_changed:
        return []
    others = waiting().filter(repository=root.repository).exclude(pk=root.pk)
    return overlaps.without_git(root, others.order_by("-created_at", "-id")[:MAX_ROWS])


def checked(scope: Scope = EVERYTHING) -> list[UUID]:
    """Those of the listed rows that read Checked."""
    oldest = waiting(scope).order_by("created_at", "id").values_list("pk", "check_state")
    return [pk for pk, state in oldest[:MAX_ROWS] if state == CheckState.PASSED]


def _kept_since_the_start_of(oldest: Session) -> list[Session]:
    """Or keeping one of two rows that conflict would take the warning off the other."""
    kept = Session.objects.with_review(Review.KEPT).order_by("-created_at", "-id")
    newest = kept.only("title", "review", "reviewed_at", "files_changed")[:MAX_ROWS]
    return [each for each in newest if each.reviewed_at and each.reviewed_at > oldest.created_at]


def next_to(session: Session, scope: Scope, backwards: bool = False) -> Session | None:
    """The row below or above this session's, which may itself be gone. The list wraps round."""
    order = ("-created_at", "-id") if backwards else ("created_at", "id")
    others = waiting(scope).exclude(pk=session.pk).order_by(*order)
    beyond = "lt" if backwards else "gt"
    later = Q(**{f"created_at__{beyond}": session.created_at})
    later |= Q(created_at=session.created_at, **{f"id__{beyond}": session.pk})
    return others.filter(later).first() or others.first()
