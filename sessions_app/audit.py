"""Checks the stored record against the laws.

Each check is one query, which sees one moment, so the audit is safe beside running workers.
A mirror is checked for its shape alone: what its source did wrong is a finding, not a breach.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from django.db.models import Count, Exists, F, Max, OuterRef, Q, QuerySet, Subquery
from django.db.models.functions import Coalesce, Now

from sessions_app.models import Attempt, Chunk, Event, Part, Session, Turn
from sessions_app.models.process import lease_length
from sessions_app.transitions import OPEN_TOOL
from sessions_app.vocabulary import TASK_TOOL, ErrorKind, Source

Check = tuple[int, str, QuerySet[Any]]

_NATIVE = Q(session__source=Source.NATIVE)
_SPOKEN = Q(type__in=["text", "refusal"], text__regex=r"\S")
_STARTED = Q(started_at__isnull=False)
_SETTLED = Q(ended_at__isnull=False)
# By then any working sweeper has come: it waits one lease after starting.
LEASES_UNTIL_OVERDUE = 3


@dataclass(frozen=True)
class Breach:
    law: int
    sentence: str
    kind: str
    id: UUID

    def __str__(self) -> str:
        return f"Law {self.law}: {self.kind} {self.id} {self.sentence}."


def breaches() -> list[Breach]:
    return [
        Breach(law, sentence, rows.model._meta.model_name, pk)
        for law, sentence, rows in checks()
        for pk in rows.values_list("pk", flat=True)
    ]


def checks() -> Iterator[Check]:
    """Each is a law, a sentence, and the rows that the sentence is true of."""
    for group in (_settling, _tools, _retries, _substance, _leases, _subagents, _wording, _events):
        yield from group()


def _settling() -> Iterator[Check]:
    turns, attempts, parts = Turn.objects, Attempt.objects, Part.objects
    yield (
        1,
        "is open in a settled turn",
        attempts.filter(ended_at=None, turn__ended_at__isnull=False),
    )
    yield (
        1,
        "is open in a settled turn",
        parts.filter(ended_at=None, attempt__turn__ended_at__isnull=False),
    )
    unfinished = ~Q(attempt__state__in=["streaming", "completed"]) | ~Q(type="tool")
    yield (
        1,
        "is open in an attempt that has ended",
        parts.filter(unfinished, ended_at=None, attempt__ended_at__isnull=False),
    )
    yield (
        1,
        "has ended but keeps loose text",
        parts.filter(_SETTLED, pk__in=Chunk.objects.values("part")),
    )
    settled_calls = parts.filter(type="tool").exclude(state__in=OPEN_TOOL)
    for kind, link, rows in (
        ("turn", "turn", turns.filter(_SETTLED)),
        ("attempt", "attempt", attempts.filter(_SETTLED)),
        ("tool", "part", settled_calls),
    ):
        yield (
            1,
            "did not settle exactly once",
            rows.filter(_NATIVE).exclude(pk__in=_told_once(f"{kind}.settled", link)),
        )


def _tools() -> Iterator[Check]:
    calls = Part.objects.filter(_NATIVE, type="tool")
    started = calls.filter(_STARTED)
    invalid = ~Q(attempt__state="completed") | Q(attempt__finish__in=["safety", "refusal"])
    yield 2, "started although its attempt had not ended validly", started.filter(invalid)
    yield 2, "started without whole arguments", started.filter(arguments="")
    yield (
        2,
        "did not start exactly once",
        started.exclude(pk__in=_told_once("tool.running", "part")),
    )
    ran = Event.objects.filter(type="tool.running").values("part")
    yield 3, "is said not to have run, but it started", calls.filter(state="not_run", pk__in=ran)
    yield 3, "is a task call marked interrupted", calls.filter(state="interrupted", name=TASK_TOOL)


def _retries() -> Iterator[Check]:
    attempts = Attempt.objects.filter(_NATIVE)
    later = Attempt.objects.filter(turn=OuterRef("turn"), position__gt=OuterRef("position"))
    had_output = Exists(Part.objects.filter(attempt=OuterRef("pk")))
    cut = attempts.filter(_SETTLED, had_output).exclude(state="completed")
    yield 4, "was sent again after it had output", cut.filter(Exists(later))
    yield 4, "was cut, yet its turn is called complete", cut.filter(turn__state="completed")

    resumes = Turn.objects.filter(_NATIVE, trigger="resume")
    nothing_cut = Q(resumes=None) | Q(resumes__ended_at=None) | Q(resumes__answered=True)
    yield 5, "resumes a turn that was not cut", resumes.filter(nothing_cut)


def _substance() -> Iterator[Check]:
    replies = Part.objects.filter(
        attempt__turn=OuterRef("pk"), attempt__state="completed", attempt__purpose="reply"
    )
    substance = Exists(replies.filter(_SPOKEN | Q(state="completed")))
    yield (
        6,
        "completed without substance",
        Turn.objects.filter(_NATIVE, ~substance, state="completed"),
    )


def _leases() -> Iterator[Check]:
    turns = Turn.objects.filter(_NATIVE)
    overdue = Now() - LEASES_UNTIL_OVERDUE * lease_length()
    yield (
        7,
        "is running long after its lease ran out",
        turns.filter(state="running", lease_expires_at__lt=overdue),
    )
    not_running = Q(_NATIVE & ~Q(turn__state="running"))
    yield 7, "streams with no lease", Attempt.objects.filter(not_running, state="streaming")
    running = Part.objects.filter(_NATIVE, state="running", child=None)
    yield 7, "runs with no lease", running.exclude(attempt__turn__state="running")


def _subagents() -> Iterator[Check]:
    children = Turn.objects.filter(_NATIVE, session__parent__isnull=False)
    yield (
        8,
        "has a result that never reached the parent",
        children.filter(answered=True, delivery=None),
    )
    calls = Part.objects.filter(_NATIVE, child__isnull=False)
    yield (
        8,
        "completed with no result from its subagent",
        calls.filter(state="completed", deliveries=None),
    )

    dropped = Q(
        current_turn__ended_at__isnull=False,
        current_turn__answered=False,
        current_turn__dismissed_at=None,
    )
    subagents = Session.objects.filter(source=Source.NATIVE, parent__isnull=False)
    flagged = Q(attention__icontains="dropped_subagent")
    unflagged_parent = ~Q(parent__attention__icontains="dropped_subagent")
    yield (
        8,
        "has a drop that its parent does not show",
        subagents.filter(dropped | flagged, unflagged_parent),
    )

    awaited = calls.filter(attempt__turn=OuterRef("pk"), state="running")
    busy = Exists(awaited.filter(child__current_turn__ended_at=None))
    for_a_person = Q(session__on_subagent_drop="wait") & Exists(
        awaited.filter(child__needs_person=True)
    )
    waiting = Turn.objects.filter(_NATIVE, waiting_for="subagent")
    yield 8, "waits for subagents that have all ended", waiting.filter(~busy).exclude(for_a_person)


def _wording() -> Iterator[Check]:
    known = [str(kind) for kind in ErrorKind]
    for model in (Turn, Attempt):
        unsuccessful = model.objects.filter(_SETTLED).exclude(state="completed")
        yield 10, "has an error of no known kind", unsuccessful.exclude(error_kind__in=known)
    priced = Attempt.objects.filter(_NATIVE, usage__isnull=True, cost_usd__isnull=False)
    yield 10, "has a cost although its usage is unknown", priced


def _events() -> Iterator[Check]:
    events = Event.objects.filter(session=OuterRef("pk")).values("session")
    sessions = Session.objects.filter(source=Source.NATIVE).alias(
        stored=Coalesce(Subquery(events.annotate(n=Count("pk")).values("n")), 0),
        highest=Coalesce(Subquery(events.annotate(n=Max("seq")).values("n")), 0),
    )
    yield (
        11,
        "has a gap in its events",
        sessions.exclude(stored=F("last_seq"), highest=F("last_seq")),
    )
    stale = Session.objects.filter(current_turn__isnull=False).exclude(
        state=F("current_turn__state")
    )
    yield 11, "shows another state than its current turn has", stale
    turns = Turn.objects.filter(_NATIVE)
    due = turns.filter(Q(state="queued") | Q(waiting_for="retry"), position__isnull=False)
    yield 11, "has no wake time, so no worker would take it", due.filter(wake_at=None)
    unblocked = Q(session__state__in=["idle", "completed"]) | Q(
        session__current_turn__dismissed_at__isnull=False,
        session__current_turn__state__in=["failed", "interrupted", "aborted"],
    )
    yield 11, "is left in the queue behind nothing", turns.filter(unblocked, position=None)


def _told_once(event_type: str, link: str) -> Subquery:
    told = Event.objects.filter(type=event_type, **{f"{link}__isnull": False}).values(link)
    return Subquery(told.annotate(times=Count("pk")).filter(times=1).values(link))
