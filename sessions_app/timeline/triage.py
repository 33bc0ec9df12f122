"""What needs a person and what is active. Nothing here grows with the number of stored sessions."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any
from uuid import UUID

from django.db.models import QuerySet
from django.db.models.functions import Right
from django.utils import timezone

from sessions_app import sentences
from sessions_app.attention import REASONS, Action
from sessions_app.mirrors.sources import Ability
from sessions_app.models import Part, Session
from sessions_app.models.process import lease_length
from sessions_app.timeline import file_totals
from sessions_app.timeline.activity import Look, Row, rows
from sessions_app.timeline.marks import Mark, strips
from sessions_app.timeline.scope import EVERYTHING, Scope, project_of
from sessions_app.timeline.spending import spent_since
from sessions_app.timeline.views import ToolView
from sessions_app.timeline.wording import cause_heading, whose
from sessions_app.transitions import OPEN_TURN
from sessions_app.vocabulary import Attention, Purpose, ToolState, TurnState

# Counts stop here, and read "999+".
COUNT_LIMIT = 1000
MAX_ROWS = 100
RECENT_ROWS = 6
# A narrowed list looks no further back, since it may have to read every session to fill itself.
RECENT_WHEN_NARROWED = timedelta(days=7)
# A call with more arguments and diff than this is answered on its session's page.
MAX_ASKED_CHARACTERS = 20_000
CHECK_CHARACTERS = 4000


@dataclass
class Entry:
    row: Row
    # The titles of its root and, where that is another session, of its parent.
    path: list[str]
    marks: list[Mark]
    # By the call that its turn was cut off in. None if there is none, or that is unknown.
    files_changed: int | None = None
    # The end of what its check printed, if that failed.
    check_said: str = ""
    # The session that its `after` names.
    awaited: Session | None = None
    # Its root's folder, and who started that.
    project: str = ""
    person: str = ""

    @property
    def whose(self) -> str:
        return whose(self.project, self.person)

    @property
    def since(self) -> datetime:
        turn = self.row.turn
        return (turn and turn.ended_at) or self.row.session.updated_at

    @property
    def particulars(self) -> str:
        """Its error's sentence, where that says more than the cause's heading does."""
        error = self.row.session.error
        return error.message if error and error.message not in sentences.ERRORS.values() else ""

    @property
    def asks_too_much_to_show(self) -> bool:
        call = self.row.asking
        if not isinstance(call, ToolView):
            return False
        return call.input_bytes + len(call.diff or "") > MAX_ASKED_CHARACTERS

    @property
    def heartbeat_at(self) -> datetime | None:
        expiry = self.row.turn and self.row.turn.lease_expires_at
        return expiry - lease_length() if expiry else None


@dataclass
class Cause:
    heading: str
    entries: list[Entry]

    @property
    def look(self) -> Look:
        looks = (row.activity.look for row in self.rows)
        return next((look for look in looks if look != Look.DROPPED), Look.DROPPED)

    @property
    def first(self) -> datetime:
        return min(entry.since for entry in self.entries)

    @property
    def last(self) -> datetime:
        return max(entry.since for entry in self.entries)

    @property
    def spans_minutes(self) -> bool:
        return f"{self.first:%F %R}" != f"{self.last:%F %R}"

    @property
    def rows(self) -> list[Row]:
        return [entry.row for entry in self.entries]

    @property
    def restartable(self) -> list[Row]:
        return [row for row in self._offering(Action.RESUME) if Ability.RESUME in row.abilities]

    @property
    def dismissible(self) -> list[Row]:
        return self._offering(Action.DISMISS)

    @property
    def rank(self) -> int:
        return min(row.reason.rank for row in self.rows if row.reason)

    def _offering(self, action: Action) -> list[Row]:
        return [row for row in self.rows if row.reason and action in row.reason.actions]


@dataclass
class Tally:
    running: int
    waiting: int
    needs: int
    done_today: int
    cost_today: float
    unpriced_today: int


def count_up_to_limit(found: QuerySet[Any]) -> int:
    return found.order_by().values("pk")[:COUNT_LIMIT].count()


def needing_a_person(scope: Scope = EVERYTHING) -> QuerySet[Session]:
    return scope.narrow(Session.objects.for_reading().needing_a_person())


def causes(scope: Scope = EVERYTHING) -> list[Cause]:
    """By rank, so approvals and questions keep their places; then the largest group.

    Each rank has its own `MAX_ROWS`, so that no number of failures can push an approval out.
    Newcomers join the end of their group, so its buttons do not move under the pointer.
    """
    words_by_rank: dict[int, list[str]] = defaultdict(list)
    for word, reason in REASONS.items():
        words_by_rank[reason.rank].append(word)
    latest = needing_a_person(scope).order_by("-updated_at")
    sessions = [
        session
        for words in words_by_rank.values()
        for session in latest.filter(own_attention__in=words)[:MAX_ROWS]
    ]
    groups: dict[str, list[Entry]] = defaultdict(list)
    changed, said = _changed_when_cut(sessions), _said_by_failed_checks(sessions)
    for entry in sorted(entries(sessions), key=lambda entry: entry.since):
        entry.files_changed = changed.get(entry.row.session.id)
        entry.check_said = said.get(entry.row.session.id, "")
        groups[_heading(entry.row)].append(entry)
    found = [Cause(heading, members) for heading, members in groups.items()]
    return sorted(found, key=lambda cause: (cause.rank, -len(cause.entries)))


def _changed_when_cut(sessions: list[Session]) -> dict[UUID, int]:
    cut = [session.current_turn_id for session in sessions if session.state == TurnState.ABORTED]
    calls = Part.objects.changing().filter(attempt__turn__in=cut, state=ToolState.INTERRUPTED)
    known = (call for call in calls.only("session", "files") if call.call_files.changes is not None)
    return {call.session_id: call.call_files.count for call in known}


def _said_by_failed_checks(sessions: list[Session]) -> dict[UUID, str]:
    turns = [s.current_turn_id for s in sessions if s.own_attention == Attention.CHECK_FAILED]
    checks = Part.objects.filter(attempt__turn__in=turns, attempt__purpose=Purpose.CHECK)
    ends = checks.order_by("ended_at").values_list("session", Right("output", CHECK_CHARACTERS))
    return dict(ends)


def active(scope: Scope = EVERYTHING) -> list[Entry]:
    sessions = scope.narrow(Session.objects.for_reading().filter(state__in=OPEN_TURN))
    found = entries(sessions.order_by("root_id", "depth", "pk")[:MAX_ROWS])
    marks = strips([entry.row for entry in found])
    for entry in found:
        entry.marks = marks.get(entry.row.session.id, [])
    return found


def count_active(scope: Scope = EVERYTHING) -> int:
    return count_up_to_limit(scope.narrow(Session.objects.filter(state__in=OPEN_TURN)))


def recently_completed(scope: Scope = EVERYTHING, but: Collection[UUID] = ()) -> list[Entry]:
    since = timezone.now() - RECENT_WHEN_NARROWED if scope.filters else None
    done = scope.narrow(Session.objects.for_reading().completed(since).filter(depth=0), root="")
    return entries(done.exclude(pk__in=but).order_by("-current_turn__ended_at")[:RECENT_ROWS])


def start_of_today() -> datetime:
    """In UTC. A reader's own is `Scope.midnight`."""
    return EVERYTHING.midnight


def tally(scope: Scope = EVERYTHING) -> Tally:
    """Each count is of the sessions that its link lists."""
    midnight, sessions = scope.midnight, scope.narrow(Session.objects.all())
    spent = spent_since(midnight, scope)
    return Tally(
        running=count_up_to_limit(sessions.with_status(TurnState.RUNNING)),
        waiting=count_up_to_limit(sessions.with_status(TurnState.QUEUED, TurnState.WAITING)),
        needs=count_up_to_limit(needing_a_person(scope)),
        done_today=count_up_to_limit(sessions.completed(since=midnight)),
        cost_today=spent.cost,
        unpriced_today=spent.unpriced,
    )


def entries(sessions: QuerySet[Session] | list[Session]) -> list[Entry]:
    found = rows(sessions := list(sessions))
    doubted = file_totals.in_doubt(each for each in sessions if each.state not in OPEN_TURN)
    for row in found:
        if row.session.id in doubted:
            row.session.files_changed = None
    lines = [
        list(dict.fromkeys((row.session.root_id, parent)))
        if (parent := row.session.parent_id)
        else []
        for row in found
    ]
    named = {pk for line in lines for pk in line} | {row.session.root_id for row in found}
    named.update(row.session.after for row in found if row.session.after)
    others: QuerySet[Session] = Session.objects.filter(pk__in=named)
    with_projects = others.only("title", "state", "created_by").annotate(project=project_of())
    known: dict[UUID | None, Session] = {other.pk: other for other in with_projects}
    projects = {other.pk: other.project for other in with_projects}
    return [
        Entry(
            row,
            [str(known.get(pk, Session())) for pk in line],
            [],
            awaited=known.get(row.session.after),
            project=projects[row.session.root_id],
            person=known[row.session.root_id].created_by,
        )
        for row, line in zip(found, lines, strict=True)
    ]


def _heading(row: Row) -> str:
    assert row.turn, "only a turn can need a person"
    if row.reason and row.reason.heading:
        return row.reason.heading
    return cause_heading(row.turn.error_kind, row.turn.model.partition("/")[0])
