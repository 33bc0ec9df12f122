"""The New session form with several tasks in it, or filled in from an earlier session."""

from contextlib import suppress
from typing import Any
from uuid import UUID

from django import forms
from django.conf import settings

from dashboard.pages import starting
from dashboard.pages.forms import NewSessionForm, Text
from sessions_app import actions
from sessions_app.lifecycle import validation
from sessions_app.models import Session
from sessions_app.options import Options
from sessions_app.refusals import Invalid, NotFound, Refused
from sessions_app.text import clip
from sessions_app.timeline import ready
from sessions_app.timeline.wording import counted
from sessions_app.vocabulary import Source

MAX_TASKS = 50


class Prompts(forms.Field):
    """Any number of boxes under one name. Those left blank are no tasks."""

    widget = forms.MultipleHiddenInput

    def to_python(self, value: Any) -> list[str]:
        return [Text(strip=False).to_python(each) for each in value or [] if each.strip()]


class TasksForm(NewSessionForm):
    # Those after the first, which is `prompt`.
    task = Prompts(required=False)
    order = forms.ChoiceField(
        required=False, choices=[(word, word) for word in (starting.SIDE_BY_SIDE, starting.CHAINED)]
    )

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.fields["after"].widget = forms.Select(choices=_to_follow(self["after"].value()))

    @property
    def folded(self) -> list[forms.BoundField]:
        return [field for field in super().folded if field.name != "after"]

    @property
    def offers_after(self) -> bool:
        return len(self.fields["after"].widget.choices) > 1 or bool(self["after"].errors)

    def clean_task(self) -> list[str]:
        more: list[str] = self.cleaned_data["task"]
        if len(more) >= MAX_TASKS:
            raise forms.ValidationError(f"Up to {MAX_TASKS} tasks can be queued at once.")
        for number, prompt in enumerate(more, 2):
            try:
                validation.require_text(prompt)
            except Refused as refusal:
                raise forms.ValidationError(f"Task {number}: {refusal}") from None
        return more

    def start(self, actor: str, key: str, options: dict[str, Any]) -> list[Session]:
        """Each has a key of its own, so that a form that is sent again starts only the rest."""
        typed = self.cleaned_data
        prompts, title = [typed["prompt"], *typed["task"]], typed["title"]
        started: list[Session] = []
        for number, prompt in enumerate(prompts, 1):
            if started and typed["order"] == starting.CHAINED:
                options = options | {"after": str(started[-1].pk)}
            try:
                session = actions.create_session(
                    actor=actor,
                    idempotency_key=f"{key}/{number}" if key and started else key,
                    prompt=prompt,
                    title=f"{clip(title, 190)} ({number})" if title and typed["task"] else title,
                    **options,
                )
            except Refused as refusal:
                if not started:
                    raise
                begun = counted(len(started), "task")
                raise Invalid(f"It queued {begun}, and then stopped. {refusal}") from None
            started.append(session)
        return started


def earlier(given: str) -> Session:
    with suppress(ValueError, Session.DoesNotExist):
        return Session.objects.get(pk=UUID(given), parent=None, source=Source.NATIVE)
    raise NotFound("There is no such session of Turnwatch's own.")


def choices_of(session: Session) -> dict[str, Any]:
    """Its options as they are now, in the folder that it was given and not in its clone."""
    profile = session.profile if session.profile in settings.TURNWATCH.profiles else ""
    own = {"workspace": session.repository, "after": None, "profile": profile}
    return {name: getattr(Options.of(session), name) for name in Options.__struct_fields__} | own


def again(session: Session) -> dict[str, Any]:
    first = session.turns.exclude(prompt="").order_by("created_at", "pk").first()
    prompt = first.prompt if first else ""
    title = "" if session.title == validation.title_from(prompt) else session.title
    return choices_of(session) | {"prompt": prompt, "title": title}


def _to_follow(chosen: object) -> list[tuple[str, str]]:
    """Those at work, and those whose files wait for review."""
    undecided = ready.waiting().order_by("-created_at", "-id")
    ahead = [*starting.open_sessions()[: starting.MAX_RECENT], *undecided[: starting.MAX_RECENT]]
    with suppress(NotFound):
        ahead += [earlier(str(chosen))] if chosen else []
    titles = {"": "Start at once"} | {str(one.pk): clip(str(one), 80) for one in ahead}
    if chosen:
        titles.setdefault(str(chosen), clip(str(chosen), 80))
    return list(titles.items())
