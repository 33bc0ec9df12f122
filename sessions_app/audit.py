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

from sessions_app.files import laws
from sessions_app.models import Attempt, Chunk, Event, Part, Session, Turn
from sessions_app.models.process import lease_length
from sessions_app.vocabulary import Attention, Effect, ErrorKind, EventType, Purpose, Source

# A law, a sentence, and the rows that the sentence is true of.
Check = tuple[int, str, QuerySet[Any]]

NATIVE = Q(session__source=Source.NATIVE)
OPEN = Q(ended_at=None)
SETTLED = Q(ended_at__isnull=False)
# By then any working sweeper has come: it waits one lease after it starts.
LEASES_UNTIL_OVERDUE = 3


@dataclass(frozen=True)
class Breach:
    law: int
    sentence: str
    kind: str
    id: UUID

    def __str__(self) -> str:
        return f"Law {self.law}: {self.kind} {self.id} {self.sentence}."


def breaches(root_id: UUID | None = None) -> list[Breach]:
    """In the whole record, or in one tree."""
    return [
        Breach(law, sentence, rows.model._meta.model_name, pk)
        for law, sentence, rows in Checks(root_id)
        for pk in rows.values_list("pk", flat=True)
    ]


class Checks:
    def __init__(self, root_id: UUID | None = None) -> None:
        scope = Q(session__root_id=root_id) if root_id else Q()
        self.sessions = Session.objects.filter(Q(root_id=root_id) if root_id else Q())
        self.turns = Turn.objects.filter(scope)
        self.attempts = Attempt.objects.filter(scope)
        self.parts = Part.objects.filter(scope)
        self.calls = self.parts.filter(NATIVE, type="tool")
        self.events = Event.objects.filter(scope)

    def __iter__(self) -> Iterator[Check]:
        yield from self._settling()
        yield from self._tools()
        yield from self._retries()
        yield from self._substance()
        yield from self._leases()
        yield from self._subagents()
        yield from self._wording()
        yield from self._truth()
        yield from laws.checks(self)

    def _settling(self) -> Iterator[Check]:
        attempts = self.attempts.filter(OPEN, turn__ended_at__isnull=False)
        yield 1, "is open in a settled turn", attempts
        parts = self.parts.filter(OPEN, attempt__turn__ended_at__isnull=False)
        yield 1, "is open in a settled turn", parts
        parts = self.parts.filter(OPEN, attempt__ended_at__isnull=False)
        parts = parts.exclude(type="tool", attempt__state="completed")
        yield 1, "is open in an attempt that has ended", parts
        parts = self.parts.filter(SETTLED, pk__in=Chunk.objects.values("part"))
        yield 1, "has ended but keeps loose text", parts
        for rows, event_type, link in (
            (self.turns, EventType.TURN_SETTLED, "turn"),
            (self.attempts, EventType.ATTEMPT_SETTLED, "attempt"),
            (self.calls, EventType.TOOL_SETTLED, "part"),
        ):
            unsure = rows.filter(NATIVE, SETTLED, ~self.told_once(event_type, link))
            yield 1, "did not settle exactly once", unsure

    def _tools(self) -> Iterator[Check]:
        started = self.calls.filter(started_at__isnull=False)
        invalid = ~Q(attempt__state="completed") | Q(attempt__finish__in=["safety", "refusal"])
        yield 2, "started although its attempt had not ended validly", started.filter(invalid)
        yield 2, "started without whole arguments", started.filter(arguments="")
        once = self.told_once(EventType.TOOL_RUNNING, "part")
        yield 2, "did not start exactly once", started.filter(~once)
        ran = self.calls.filter(
            pk__in=self.events.filter(type=EventType.TOOL_RUNNING).values("part")
        )
        yield 3, "is said not to have run, but it started", ran.filter(state="not_run")
        tasks = self.calls.filter(effect=Effect.DELEGATES)
        yield 3, "is a task call marked interrupted", tasks.filter(state="interrupted")

    def _retries(self) -> Iterator[Check]:
        had_output = Exists(Part.objects.filter(attempt=OuterRef("pk")))
        cut = self.attempts.filter(NATIVE, SETTLED, had_output).exclude(state="completed")
        later = Attempt.objects.filter(turn=OuterRef("turn"), position__gt=OuterRef("position"))
        yield 4, "was sent again after it had output", cut.filter(Exists(later))
        yield 4, "was cut, yet its turn is called complete", cut.filter(turn__state="completed")
        resumes = self.turns.filter(NATIVE, trigger="resume")
        nothing_cut = Q(resumes=None) | Q(resumes__ended_at=None) | Q(resumes__answered=True)
        yield 5, "resumes a turn that was not cut", resumes.filter(nothing_cut)

    def _substance(self) -> Iterator[Check]:
        said = Part.objects.filter(
            Q(type__in=["text", "refusal"], text__regex=r"\S") | Q(state="completed"),
            attempt__turn=OuterRef("pk"),
            attempt__state="completed",
            attempt__purpose="reply",
        )
        completed = self.turns.filter(NATIVE, state="completed")
        # A resume may have only a cut check to take up.
        checked = Exists(Attempt.objects.filter(turn=OuterRef("pk"), purpose=Purpose.CHECK))
        hollow = completed.filter(~Exists(said), ~(checked & Q(trigger="resume")))
        yield 6, "completed without substance", hollow

    def _leases(self) -> Iterator[Check]:
        overdue = Q(lease_expires_at__lt=Now() - LEASES_UNTIL_OVERDUE * lease_length())
        running = self.turns.filter(NATIVE, state="running")
        yield 7, "is running long after its lease ran out", running.filter(overdue)
        streaming = self.attempts.filter(NATIVE, state="streaming")
        yield 7, "streams with no lease", streaming.exclude(turn__state="running")
        calls = self.calls.filter(state="running", child=None)
        yield 7, "runs with no lease", calls.exclude(attempt__turn__state="running")

    def _subagents(self) -> Iterator[Check]:
        answers = self.turns.filter(NATIVE, session__parent__isnull=False, answered=True)
        yield 8, "has a result that never reached the parent", answers.filter(delivery=None)
        tasks = self.calls.filter(child__isnull=False)
        hollow = tasks.filter(state="completed", deliveries=None)
        yield 8, "completed with no result from its subagent", hollow

        dropped = Q(attention__icontains=Attention.DROPPED_SUBAGENT) | Q(
            current_turn__ended_at__isnull=False,
            current_turn__answered=False,
            current_turn__dismissed_at=None,
        )
        children = self.sessions.filter(dropped, source=Source.NATIVE, parent__isnull=False)
        unseen = children.exclude(parent__attention__icontains=Attention.DROPPED_SUBAGENT)
        yield 8, "has a drop that its parent does not show", unseen

        awaited = Part.objects.filter(attempt__turn=OuterRef("pk"), state="running")
        # A resumed turn that has not begun waits for restarted children, with no call.
        gathering = Q(trigger="resume", started_at=None)
        own = Session.objects.filter(parent=OuterRef("session"), current_turn__isnull=False)
        busy = Exists(awaited.filter(child__current_turn__ended_at=None)) | (
            gathering & Exists(own.filter(current_turn__ended_at=None))
        )
        undecided = Exists(awaited.filter(child__needs_person=True)) | (
            gathering & Exists(own.filter(needs_person=True))
        )
        waiting = self.turns.filter(NATIVE, ~busy, waiting_for="subagent")
        stuck = waiting.exclude(undecided, session__on_subagent_drop="wait")
        yield 8, "waits for subagents that have all ended", stuck

    def _wording(self) -> Iterator[Check]:
        explained = Q(state="completed") | Q(error_kind__in=[str(kind) for kind in ErrorKind])
        for rows in (self.turns, self.attempts):
            yield 10, "has an error of no known kind", rows.filter(SETTLED, ~explained)
        priced = self.attempts.filter(NATIVE, cost_usd__isnull=False)
        yield 10, "has a cost although its usage is unknown", priced.filter(usage__isnull=True)

    def _truth(self) -> Iterator[Check]:
        events = Event.objects.filter(session=OuterRef("pk")).values("session")
        sessions = self.sessions.filter(source=Source.NATIVE).alias(
            stored=Coalesce(Subquery(events.annotate(n=Count("pk")).values("n")), 0),
            highest=Coalesce(Subquery(events.annotate(n=Max("seq")).values("n")), 0),
        )
        gapped = sessions.exclude(stored=F("last_seq"), highest=F("last_seq"))
        yield 11, "has a gap in its events", gapped
        begun = self.sessions.filter(current_turn__isnull=False)
        stale = begun.exclude(state=F("current_turn__state"))
        yield 11, "shows another state than its current turn has", stale

        turns = self.turns.filter(NATIVE)
        due = turns.filter(Q(state="queued") | Q(waiting_for="retry"), position__isnull=False)
        yield 11, "has no wake time, so no worker would take it", due.filter(wake_at=None)
        unblocked = Q(session__state__in=["idle", "completed"]) | Q(
            session__state__in=["failed", "interrupted", "aborted"],
            session__current_turn__dismissed_at__isnull=False,
            session__current_turn__keeps_holding=False,
        )
        yield 11, "is left in the queue behind nothing", turns.filter(unblocked, position=None)

    def told_once(self, event_type: EventType, link: str) -> Q:
        told = self.events.filter(type=event_type, **{f"{link}__isnull": False}).values(link)
        return Q(pk__in=told.annotate(times=Count("pk")).filter(times=1).values(link))
