"""The audit's checks of laws 12 to 15: changes, confinement, the check and a person's files."""

from collections.abc import Iterator
from datetime import timedelta
from typing import TYPE_CHECKING

from django.db.models import Exists, F, OuterRef, Q, Subquery, TextField
from django.db.models.fields.json import KT
from django.db.models.functions import Now

from sessions_app import tools
from sessions_app.models import Event, Part, Worker
from sessions_app.vocabulary import (
    CheckState,
    EventType,
    Isolation,
    Purpose,
    Review,
    Sandbox,
    Source,
    ToolState,
)

if TYPE_CHECKING:
    from sessions_app.audit import Check, Checks

# Far longer than a worker waits for another that still holds a cut-off call.
OVERDUE = timedelta(hours=1)
_ON_RECORD = Q(files__has_key="changes")


def checks(scope: "Checks") -> Iterator["Check"]:
    yield from _changes(scope)
    yield from _confinement(scope)
    yield from _check(scope)
    yield from _asking(scope)


def _changes(scope: "Checks") -> Iterator["Check"]:
    """A call with no `files` at all is from before snapshots, and reads as unknown."""
    followed = scope.calls.filter(files__isnull=False, attempt__inherited=False)
    ended = followed.filter(ended_at__isnull=False, files_due=None)
    silent = ended.exclude(_ON_RECORD).exclude(files__has_key="unknown")
    yield 12, "neither has its changes on record nor says that they are unknown", silent
    early = followed.filter(_ON_RECORD, Q(started_at=None) | Q(ended_at=None))
    yield 12, "has changes on record although it has not run to an end", early
    know_their_file = [name for name, tool in tools.REGISTRY.items() if tool.always == "edits"]
    commands = followed.filter(_ON_RECORD).exclude(name__in=know_their_file)
    unfounded = commands.exclude(files__has_keys=["before", "after"])
    yield 12, "claims to know its changes without both snapshots", unfounded
    workers = Worker.objects.alive().filter(started_at__lt=Now() - OVERDUE)
    due = followed.filter(Exists(workers), files_due=True, ended_at__lt=Now() - OVERDUE)
    yield 12, "was cut off long ago, and no worker has looked at its files", due.exclude(_ON_RECORD)

    known = Q(snapshots__failure="", snapshots__began_late=False)
    roots = scope.sessions.filter(snapshots__isnull=False).exclude(snapshots__now="")
    wrong = roots.filter(known).exclude(files_changed=F("snapshots__count"))
    yield 12, "shows other totals than its last snapshot has", wrong
    guessed = roots.exclude(known).filter(files_changed__isnull=False)
    yield 12, "shows totals although its changes are unknown", guessed


def _confinement(scope: "Checks") -> Iterator["Check"]:
    native = scope.sessions.filter(source=Source.NATIVE)
    loosened = Q(parent__sandbox=Sandbox.ON, sandbox=Sandbox.OFF) | (
        Q(parent__isolation=Isolation.BRANCH) & ~Q(workspace=F("parent__workspace"))
    )
    yield 13, "is less confined than its parent", native.filter(loosened)
    isolated = native.filter(isolation=Isolation.BRANCH)
    yield 13, "is isolated, yet works in the repository", isolated.filter(workspace=F("repository"))

    requests = scope.attempts.requests().filter(session__parent=None, inherited=False)
    earlier = Part.objects.filter(
        state=ToolState.COMPLETED,
        attempt__session=OuterRef("session"),
        attempt__position__lt=OuterRef("position"),
    )
    for purpose, asked_for in (
        (Purpose.PREPARE, Q(session__isolation=Isolation.BRANCH)),
        (Purpose.SETUP, ~Q(session__setup="")),
    ):
        done = Exists(earlier.filter(attempt__purpose=purpose))
        yield 13, f"was sent before {purpose} had succeeded", requests.filter(asked_for, ~done)


def _check(scope: "Checks") -> Iterator["Check"]:
    runs = Part.objects.filter(
        attempt__session=OuterRef("pk"),
        attempt__purpose=Purpose.CHECK,
        attempt__inherited=False,
        state=ToolState.COMPLETED,
    )
    passed = scope.sessions.filter(check_state=CheckState.PASSED)
    yield 14, "is called checked, but no check has passed", passed.filter(~Exists(runs))
    trees = runs.order_by("-attempt__position").values(tree=KT("files__after"))
    compared = passed.alias(checked=Subquery(trees[:1], output_field=TextField()))
    known = compared.filter(checked__isnull=False, snapshots__failure="")
    moved = known.exclude(snapshots__now=F("checked"))
    yield 14, "is called checked, but its files have changed since", moved


def _asking(scope: "Checks") -> Iterator["Check"]:
    for review, event_type in (
        (Review.KEPT, EventType.SESSION_KEPT),
        (Review.DISCARDED, EventType.SESSION_DISCARDED),
    ):
        asked = Event.objects.filter(session=OuterRef("pk"), type=event_type).exclude(actor="")
        unasked = scope.sessions.filter(~Exists(asked), review=review)
        yield 15, f"was {review} although nobody asked", unasked
    reverted = scope.calls.filter(files__has_key="reverted_at", attempt__inherited=False)
    once = scope.told_once(EventType.TOOL_REVERTED, "part")
    yield 15, "was not reverted exactly once", reverted.filter(~once)
