"""Resume, Restart, Dismiss and its undoing, for one session or for many at once."""

from dataclasses import dataclass
from datetime import datetime
from uuid import UUID

from django.http import HttpRequest, HttpResponse, QueryDict

from dashboard.access.roles import actor_of
from dashboard.pages.forms import DismissForm, ResumeForm
from dashboard.pages.views.answers import dialog, done, operation
from sessions_app import actions, catalog
from sessions_app.lifecycle import sets
from sessions_app.lifecycle.dismissing import (
    CHANGED_SINCE,
    NOTHING_TO_DISMISS,
    Dismissed,
    DismissPreview,
)
from sessions_app.lifecycle.resuming import NOTHING_TO_RESUME
from sessions_app.lifecycle.sets import MAX_SESSIONS as MAX_SESSIONS
from sessions_app.lifecycle.totals import spent_usd
from sessions_app.models import Session
from sessions_app.refusals import Conflict, Invalid, NotFound, NothingToDo, Refused
from sessions_app.timeline import ResumePreview
from sessions_app.timeline.wording import counted


@dataclass
class Candidate:
    session: Session
    preview: ResumePreview


@operation("GET", "POST")
def resume(request: HttpRequest) -> HttpResponse:
    """A GET shows what would happen. The POST resumes only the turns that were shown."""
    is_post = request.method == "POST"
    given = request.POST if is_post else request.GET
    named = _sessions(given)
    candidates = [Candidate(*each) for each in actions.preview_resumes(named).items()]
    if is_post:
        shown = _ids(given, "turn")
        candidates = [each for each in candidates if each.preview.turn_id in shown]
    if not candidates:
        raise Conflict(NOTHING_TO_RESUME)

    spent = [spent_usd(each.session.root) for each in candidates if each.preview.budget_spent]
    form = ResumeForm(request.POST if is_post else None, spent_usd=max(spent, default=None))
    if spent and len(candidates) > 1:
        form.fields[
            "budget_usd"
        ].label = "Budget in US dollars, for each tree that has spent its own"
    if any(each.session.is_mirror for each in candidates):
        del form.fields["model"]  # Its own server chooses that.
        del form.fields["note"]
    if form.is_valid():
        return _resume_all(request, named, candidates, form)
    if len(candidates) > 1:
        verb, heading = "Restart", f"Restart {len(candidates)} sessions"
    elif candidates[0].session.parent_id:
        verb, heading = "Restart", "Restart this subagent"
    else:
        verb, heading = "Resume", "Resume this session"
    context = {"verb": verb, "heading": heading, "models": catalog.offered_models()}
    return dialog(request, "dialogs/resume.html", form, candidates=candidates, **context)


@operation()
def dismiss(request: HttpRequest) -> HttpResponse:
    """Acts at once if it would only take the named sessions off the list. Otherwise it asks."""
    named, shown = _sessions(request.POST), set(request.POST.getlist("shown"))
    stamps = {each.partition("~")[0] for each in shown}
    previews = {
        session: preview
        for session, preview in actions.preview_dismissals(named).items()
        if not shown or preview.shown.partition("~")[0] in stamps
    }
    if not previews:
        raise Conflict(CHANGED_SINCE)
    form = DismissForm(request.POST, previews=previews)
    was_asked = "asked" in request.POST
    is_agreed = was_asked and shown >= {preview.shown for preview in previews.values()}
    if form.has_news and not is_agreed:
        return _ask_to_dismiss(
            request, previews, has_changed=was_asked or len(previews) < len(named)
        )

    results: sets.Results[Dismissed] = dict.fromkeys(named, Conflict(CHANGED_SINCE))
    chosen = {session.pk: preview.shown for session, preview in previews.items()}
    results |= actions.dismiss_all(chosen, actor_of(request), *form.choices())
    if all(isinstance(result, NothingToDo) for result in results.values()):
        return done(request, "overview", NOTHING_TO_DISMISS)
    dismissed, remark = _sorted_out(results)
    count = len({pk for each in dismissed.values() for pk in each.session_ids})
    started = {pk for each in dismissed.values() for pk in each.started_ids}
    # Work that has begun cannot be taken back.
    undo = [(pk, each.at) for pk, each in dismissed.items() if set(each.session_ids) - started]
    going_on = f" The agent went on in {counted(len(started), 'session')}." if started else ""
    news = f"Dismissed {counted(count, 'session')}.{going_on}{remark}"
    return done(request, "overview", news, is_partial=bool(remark), undo=undo)


@operation()
def undismiss(request: HttpRequest) -> HttpResponse:
    named = _sessions(request.POST)
    try:
        times = map(datetime.fromisoformat, request.POST.getlist("at"))
        dismissals = dict(zip(named, times, strict=True))
    except ValueError:
        raise Invalid("Give the time at which each session was dismissed.") from None
    restored, remark = _sorted_out(actions.undismiss_all(dismissals, actor_of(request)))
    count = len({pk for each in restored.values() for pk in each})
    news = f"Put {counted(count, 'session')} back on the list.{remark}"
    return done(request, "overview", news, is_partial=bool(remark))


def _resume_all(
    request: HttpRequest, named: list[UUID], candidates: list[Candidate], form: ResumeForm
) -> HttpResponse:
    shown = {each.session.pk: each.preview.turn_id for each in candidates}
    model, budget = form.cleaned_data.get("model") or None, form.cleaned_data.get("budget_usd")
    note = form.cleaned_data.get("note") or None
    results = actions.resume_all(shown, actor_of(request), model, budget, note=note)
    results |= {pk: Conflict(NOTHING_TO_RESUME) for pk in named if pk not in shown}
    resumed, remark = _sorted_out(results)
    if len(named) == 1:
        return done(request, candidates[0].session.get_absolute_url())
    news = f"Restarted {counted(len(resumed), 'session')}.{remark}"
    return done(request, "overview", news, is_partial=bool(remark))


def _ask_to_dismiss(
    request: HttpRequest, previews: dict[Session, DismissPreview], has_changed: bool
) -> HttpResponse:
    many = f"{len(previews)} sessions"
    heading = f"Dismiss {many if len(previews) > 1 else f'“{next(iter(previews))}”'}"
    form = DismissForm(previews=previews)
    context = {"heading": heading, "verb": "Dismiss", "has_changed": has_changed}
    return dialog(request, "dialogs/dismiss.html", form, **context)


def _sorted_out(results: sets.Results[sets.Done]) -> tuple[dict[UUID, sets.Done], str]:
    """What was done, and a remark on the rest. If nothing was, the first refusal is raised."""
    refusals = [result for result in results.values() if isinstance(result, Refused)]
    if len(refusals) == len(results):
        raise refusals[0]
    reasons = " ".join(dict.fromkeys(map(str, refusals)))
    successes = {pk: result for pk, result in results.items() if not isinstance(result, Refused)}
    return successes, f" {len(refusals)} could not be. {reasons}" if refusals else ""


def _sessions(given: QueryDict) -> list[UUID]:
    named = _ids(given, "session")
    if not Session.objects.filter(pk__in=named).exists():
        raise NotFound("There is no such session.")
    return named


def _ids(given: QueryDict, name: str) -> list[UUID]:
    try:
        ids = list(dict.fromkeys(UUID(word) for word in given.getlist(name)))
    except ValueError:
        raise Invalid(f"That is not the id of a {name}.") from None
    sets.require_few(ids)
    return ids
