"""What a subagent's card says of its work: how far it came, its answer, and its files."""

from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import datetime
from uuid import UUID

from django.db.models import Count, OuterRef, Subquery
from django.db.models.functions import Left

from sessions_app.models import Attempt, Part, Session
from sessions_app.timeline.activity import Row
from sessions_app.timeline.wording import first_lines
from sessions_app.vocabulary import AttemptState, PartType, Purpose, ToolState

ANSWER_CHARACTERS = 600


@dataclass
class Report:
    # Of the session's row, when this was read.
    as_of: datetime
    # In all of its turns, since a restart begins a new one.
    steps: int = 0
    failed_calls: int = 0
    answer: str = ""
    # Its descendants' included.
    files: list[str] = field(default_factory=list)
    has_unknown: bool = False
    # Otherwise some of `files` may be the work of whatever ran beside it.
    was_alone: bool = True


class Reports:
    """It reads again only for sessions that have changed, in a fixed number of queries."""

    def __init__(self) -> None:
        self._known: dict[UUID, Report] = {}

    def of(self, rows: list[Row]) -> dict[UUID, Report]:
        stale = [row for row in rows if not self._is_fresh(row)]
        if stale:
            self._known |= _read(stale)
        return self._known

    def _is_fresh(self, row: Row) -> bool:
        report = self._known.get(row.session.id)
        return report is not None and report.as_of == row.session.updated_at


def opening_of_answer() -> Subquery:
    """An annotation for sessions: how the text of their last whole reply begins."""
    replies = Attempt.objects.filter(
        session=OuterRef(OuterRef("pk")), purpose=Purpose.REPLY, state=AttemptState.COMPLETED
    )
    said = Part.objects.filter(
        attempt=Subquery(replies.order_by("-position").values("pk")[:1]),
        type__in=(PartType.TEXT, PartType.REFUSAL),
    )
    opening = said.order_by("index").values(opening=Left("text", ANSWER_CHARACTERS))
    return Subquery(opening[:1])


def _read(rows: list[Row]) -> dict[UUID, Report]:
    reports = {row.session.id: Report(row.session.updated_at) for row in rows}
    replies = Attempt.objects.filter(
        session__in=reports, state=AttemptState.COMPLETED, purpose=Purpose.REPLY
    )
    for pk, count in replies.values_list("session").annotate(Count("pk")):
        reports[pk].steps = count
    failed = Part.objects.filter(session__in=reports, state=ToolState.FAILED)
    for pk, count in failed.values_list("session").annotate(Count("pk")):
        reports[pk].failed_calls = count
    answered = Session.objects.filter(
        pk__in=[r.session.id for r in rows if r.turn and r.turn.answered]
    )
    for pk, opening in answered.values_list("pk", opening_of_answer()):
        reports[pk].answer = first_lines(opening or "", 3)
    _add_files(reports, [row.session.id for row in rows if row.is_native])
    return reports


def _add_files(reports: dict[UUID, Report], session_ids: Collection[UUID]) -> None:
    owners = _with_descendants(session_ids)
    calls = Part.objects.changing().filter(session__in=owners, ended_at__isnull=False)
    paths: dict[UUID, set[str]] = {pk: set() for pk in session_ids}
    for call in calls.only("session_id", "files"):
        owner, files = owners[call.session_id], call.call_files
        reports[owner].has_unknown |= files.changes is None or files.count > len(files.changes)
        if files.changes and not files.reverted_at:
            reports[owner].was_alone &= not files.alongside
            paths[owner].update(change.path for change in files.changes)
    for pk, found in paths.items():
        reports[pk].files = sorted(found)


def _with_descendants(session_ids: Collection[UUID]) -> dict[UUID, UUID]:
    """For each, the one of `session_ids` that it works for."""
    owners = level = {pk: pk for pk in session_ids}
    while level:
        children = Session.objects.filter(parent__in=level).values_list("pk", "parent_id")
        level = {pk: owners[parent_id] for pk, parent_id in children if parent_id}
        owners = owners | level
    return owners
