"""The filters that the Sessions and Insights pages keep in their URLs."""

from dataclasses import dataclass
from datetime import UTC, datetime
from uuid import UUID

from django import forms
from django.db.models import QuerySet

from dashboard.pages.forms import Text
from sessions_app import search
from sessions_app.mirrors import sources
from sessions_app.models import Session
from sessions_app.models.session import STATUSES, SessionQuerySet
from sessions_app.timeline.insights import ANY_OUTCOME, PERIODS, TURN_OUTCOMES
from sessions_app.timeline.ledger import KINDS
from sessions_app.timeline.scope import EVERYTHING, Scope
from sessions_app.timeline.triage import Entry, entries
from sessions_app.vocabulary import TurnState

PAGE_SIZE = 50
# Two more choices of status, for the Overview's figures to open.
QUEUED_OR_WAITING = "queued-or-waiting"
COMPLETED_TODAY = "completed-today"
_CURSOR_TIME = "%Y%m%dT%H%M%S.%f"


@dataclass
class Page:
    entries: list[Entry]
    # The cursor of the next page.
    older: str | None


class SessionFilter(forms.Form):
    q = Text(required=False, max_length=500, label="Search")
    status = forms.ChoiceField(
        required=False,
        choices=[
            ("", "Any status"),
            *((word, word.capitalize()) for word in STATUSES),
            (QUEUED_OR_WAITING, "Queued or waiting"),
            (COMPLETED_TODAY, "Completed today"),
        ],
    )
    source = forms.ChoiceField(
        required=False,
        choices=lambda: [("", "Any source"), *((name, name) for name in sources.names())],
    )
    attention = forms.BooleanField(required=False, label="Needs a person")
    subagents = forms.BooleanField(required=False, label="With subagents")
    cursor = forms.CharField(required=False)

    def clean_cursor(self) -> tuple[datetime, UUID] | None:
        if not self.cleaned_data["cursor"]:
            return None
        moment, _, pk = self.cleaned_data["cursor"].partition("_")
        try:
            return datetime.strptime(moment, _CURSOR_TIME).replace(tzinfo=UTC), UUID(pk)
        except ValueError:
            raise forms.ValidationError("This link does not name a page of the list.") from None

    @property
    def is_narrowed(self) -> bool:
        return any(self.cleaned_data[name] for name in ("q", "status", "source", "attention"))

    @property
    def implies_subagents(self) -> bool:
        return self.is_valid() and bool(self.cleaned_data["q"] or self.cleaned_data["status"])

    def page(self, scope: Scope = EVERYTHING) -> Page:
        found = list(self._sessions(scope).order_by("-created_at", "-id")[: PAGE_SIZE + 1])
        last = found[PAGE_SIZE - 1] if len(found) > PAGE_SIZE else None
        older = f"{last.created_at:{_CURSOR_TIME}}_{last.pk.hex}" if last else None
        return Page(entries(found[:PAGE_SIZE]), older)

    def _sessions(self, scope: Scope) -> QuerySet[Session]:
        given = self.cleaned_data
        sessions = scope.narrow(Session.objects.for_reading())
        sessions = _with_status(sessions, given["status"], scope)
        if not (given["subagents"] or self.implies_subagents):
            # A root stands for its tree, and so for the needs below it.
            sessions = sessions.filter(depth=0)
            sessions = sessions.filter(needs_person=True) if given["attention"] else sessions
        elif given["attention"]:
            sessions = sessions.needing_a_person()
        if given["source"]:
            sessions = sessions.filter(source=given["source"])
        if given["cursor"]:
            moment, pk = given["cursor"]
            sessions = sessions.filter(created_at__lte=moment).exclude(
                created_at=moment, pk__gte=pk
            )
        return search.matching(sessions, given["q"], PAGE_SIZE + 1)


def _with_status(sessions: SessionQuerySet, choice: str, scope: Scope) -> SessionQuerySet:
    if choice == COMPLETED_TODAY:
        return sessions.completed(since=scope.midnight)
    if choice == QUEUED_OR_WAITING:
        return sessions.with_status(TurnState.QUEUED, TurnState.WAITING)
    return sessions.with_status(choice) if choice else sessions


class InsightsFilter(forms.Form):
    period = forms.ChoiceField(required=False, choices=[(name, name) for name in PERIODS])
    model = Text(required=False, max_length=300)
    without_demo = forms.BooleanField(required=False)
    # These three open the sessions behind a figure of the ledger.
    work = forms.ChoiceField(required=False, choices=[(kind, kind) for kind in KINDS])
    by = forms.ChoiceField(required=False, choices=[(name, name) for name in ("project", "person")])
    name = Text(required=False, strip=False)
    turns = forms.ChoiceField(
        required=False, choices=[(str(name), name) for name in (ANY_OUTCOME, *TURN_OUTCOMES)]
    )
