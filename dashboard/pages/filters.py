"""The filters that the Sessions and Insights pages keep in their URLs."""

from dataclasses import dataclass
from datetime import UTC, datetime
from uuid import UUID

from django import forms
from django.db.models import QuerySet

from dashboard.pages.forms import Text
from sessions_app import search
from sessions_app.models import Session
from sessions_app.timeline.insights import PERIODS
from sessions_app.timeline.triage import Entry, entries
from sessions_app.vocabulary import IDLE, UNRESPONSIVE, Source, TurnState

PAGE_SIZE = 50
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
            *((str(word), word.capitalize()) for word in (*TurnState, UNRESPONSIVE, IDLE)),
        ],
    )
    source = forms.ChoiceField(
        required=False, choices=[("", "Any source"), *((str(word), str(word)) for word in Source)]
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

    def page(self) -> Page:
        found = list(self._sessions().order_by("-created_at", "-id")[: PAGE_SIZE + 1])
        last = found[PAGE_SIZE - 1] if len(found) > PAGE_SIZE else None
        older = f"{last.created_at:{_CURSOR_TIME}}_{last.pk.hex}" if last else None
        return Page(entries(found[:PAGE_SIZE]), older)

    def _sessions(self) -> QuerySet[Session]:
        given = self.cleaned_data
        sessions = search.matching(Session.objects.for_reading(), given["q"])
        if not (given["subagents"] or given["q"] or given["status"]):
            sessions = sessions.filter(depth=0)
        if given["attention"]:
            sessions = sessions.filter(needs_person=True)
        if given["source"]:
            sessions = sessions.filter(source=given["source"])
        if given["cursor"]:
            moment, pk = given["cursor"]
            sessions = sessions.filter(created_at__lte=moment).exclude(
                created_at=moment, pk__gte=pk
            )
        return sessions.with_status(given["status"]) if given["status"] else sessions


class InsightsFilter(forms.Form):
    period = forms.ChoiceField(required=False, choices=[(name, name) for name in PERIODS])
    model = Text(required=False, max_length=300)
