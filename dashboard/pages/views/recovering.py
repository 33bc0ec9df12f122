"""Resume, Restart and Dismiss, for one session or for many at once."""

from contextlib import nullcontext
from dataclasses import dataclass
from uuid import UUID

from django.db import transaction
from django.http import HttpRequest, HttpResponse, QueryDict

from dashboard.access.roles import actor_of
from dashboard.pages.forms import ResumeForm
from dashboard.pages.views.answers import dialog, done, operation
from sessions_app import actions, catalog
from sessions_app.models import Session
from sessions_app.refusals import Conflict, Invalid, NotFound, Refused
from sessions_app.timeline import ResumePreview, resume_preview
from sessions_app.timeline.wording import counted

MAX_SESSIONS = 200
_NOTHING_LEFT = "There is nothing to resume: it finished, is running, or was resumed already."


@dataclass
class Candidate:
    session: Session
    preview: ResumePreview


@operation("GET", "POST")
def resume(request: HttpRequest) -> HttpResponse:
    """A GET shows what would happen. The POST resumes only the turns that were shown."""
    is_post = request.method == "POST"
    given = request.POST if is_post else request.GET
    sessions = _sessions(given)
    runnable = (session for session in sessions if session.watch or not session.is_mirror)
    candidates = [Candidate(s, preview) for s in runnable if (preview := resume_preview(s))]
    if is_post:
        shown = _ids(given, "turn")
        candidates = [each for each in candidates if each.preview.turn_id in shown]
    if not candidates:
        raise Conflict(_NOTHING_LEFT)

    form = ResumeForm(request.POST if is_post else None)
    spent = {each.session.root for each in candidates if each.preview.budget_spent}
    if not spent:
        del form.fields["budget_usd"]
    elif len(candidates) > 1:
        form.fields[
            "budget_usd"
        ].label = "Budget in US dollars, for each tree that has spent its own"
    if any(each.session.is_mirror for each in candidates):
        del form.fields["model"]  # Its own server chooses that.
    if form.is_valid():
        _check_budget(form, spent)
    if form.is_valid():
        return _resume_all(request, candidates, form, spent, asked=len(sessions))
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
    sessions = _sessions(request.POST)
    changed = sum(actions.dismiss(session.pk, actor_of(request)) for session in sessions)
    news = (
        f"Dismissed {counted(changed, 'session')}." if changed else "There was nothing to dismiss."
    )
    return done(request, "overview", news)


def _check_budget(form: ResumeForm, spent: set[Session]) -> None:
    most = max((root.cost_usd or 0 for root in spent), default=0)
    if spent and (form.cleaned_data["budget_usd"] or 0) <= most:
        form.add_error("budget_usd", f"Give more than the ${most:.4g} that is already spent.")


def _resume_all(
    request: HttpRequest,
    candidates: list[Candidate],
    form: ResumeForm,
    spent: set[Session],
    asked: int,
) -> HttpResponse:
    actor, model = actor_of(request), form.cleaned_data.get("model") or None
    refusals = []
    for each in candidates:
        session = each.session
        try:
            # A refused resume must not leave its budget raised.
            with transaction.atomic() if session.root in spent else nullcontext():
                if session.root in spent:
                    actions.update_session(
                        session.pk, actor, budget_usd=form.cleaned_data["budget_usd"]
                    )
                actions.resume(session.pk, actor, model, each.preview.turn_id)
            spent.discard(session.root)
        except Refused as refusal:
            refusals.append(refusal)
    resumed = len(candidates) - len(refusals)
    if not resumed:
        raise refusals[0]
    if asked == 1:
        return done(request, candidates[0].session.get_absolute_url())
    news = f"Restarted {counted(resumed, 'session')}."
    if resumed < asked:
        news += f" {asked - resumed} could not be. {refusals[0] if refusals else _NOTHING_LEFT}"
    return done(request, "overview", news)


def _sessions(given: QueryDict) -> list[Session]:
    """Descendants first, so that a parent which is resumed with them finds them at work."""
    found = Session.objects.filter(pk__in=_ids(given, "session")).select_related("root", "parent")
    if not found:
        raise NotFound("There is no such session.")
    return sorted(found, key=lambda session: (-session.depth, session.created_at))


def _ids(given: QueryDict, name: str) -> set[UUID]:
    try:
        ids = {UUID(word) for word in given.getlist(name)}
    except ValueError:
        raise Invalid(f"That is not the id of a {name}.") from None
    if not 0 < len(ids) <= MAX_SESSIONS:
        raise Invalid(f"Name from 1 to {MAX_SESSIONS} {name}s.")
    return ids
