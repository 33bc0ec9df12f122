"""What operators do to one session. Every change goes through `sessions_app.actions`."""

from typing import Any
from uuid import UUID

from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render

from dashboard.access.once import key_of, once
from dashboard.access.roles import actor_of
from dashboard.pages import forms, starting, tasks
from dashboard.pages.views.answers import dialog, done, operation, valid
from sessions_app import actions, catalog, demo
from sessions_app.lifecycle.stopping import NOTHING_OPEN
from sessions_app.models import Session
from sessions_app.refusals import Refused

NO_VARIANT = "-"
_LAST_CHOICES = "last_choices"


@operation("GET", "POST")
def new_session(request: HttpRequest) -> HttpResponse:
    """With `part`, only the piece of the form that follows from a change in another."""
    part = request.GET.get("part")
    if part == "outlook":
        context: dict[str, Any] = {"outlook": starting.outlook(request.GET.dict())}
        return render(request, "forms/outlook.html", context)
    models = catalog.offered_models()
    last_model, projects = starting.recent(actor_of(request))
    initial = _first_shown(request, last_model or next(iter(models), ""))
    named = request.GET.get("again") or request.GET.get("after")
    earlier = tasks.earlier(named) if named else None
    if earlier:
        is_again = bool(request.GET.get("again"))
        copied = tasks.again(earlier) if is_again else tasks.choices_of(earlier) | {"after": named}
        if request.POST.get("filled_from", copied["profile"]) == copied["profile"]:
            initial |= copied | {"filled_from": copied["profile"]}
    form = tasks.TasksForm(request.POST if request.method == "POST" else None, initial=initial)
    if form.is_valid():
        try:
            return _start(request, form, earlier)
        except Refused as refusal:
            form.refuse(refusal)
    context = {
        "form": form,
        "earlier": earlier,
        "models": models,
        "outlook": starting.outlook({field.name: field.value() for field in form}),
        "has_provider": bool(settings.TURNWATCH.providers),
    }
    if part == "choices":
        return render(request, "forms/choices.html", context)
    context["folders"] = dict.fromkeys([*projects, *map(str, starting.folders())])
    return render(request, "new_session.html", context, status=form.status if form.errors else 200)


def _first_shown(request: HttpRequest, model: str) -> dict[str, Any]:
    """A profile that was just picked, or else this login's last choices."""
    last = request.session.get(_LAST_CHOICES, {})
    asked = request.POST.get("filled_from", request.GET.get("profile"))
    if asked is not None and (asked != last.get("profile") or "profile" in request.GET):
        last = {"profile": asked}
    if last.get("profile") and last["profile"] not in settings.TURNWATCH.profiles:
        last = {}
    shown: dict[str, Any] = starting.defaults(last.get("profile", "")) | last
    shown["workspace"] = shown["workspace"] or request.GET.get("workspace", "")
    shown["model"] = shown["model"] or request.GET.get("model") or model
    return shown | {"filled_from": shown["profile"], "title": request.GET.get("title", "")}


def _start(request: HttpRequest, form: tasks.TasksForm, earlier: Session | None) -> HttpResponse:
    chosen = form.chosen()
    given = dict(chosen)
    if earlier and (before := tasks.choices_of(earlier))["profile"] == chosen.get("profile", ""):
        # The form has no field for some limits, such as the tools, and a copy must not lose them.
        given |= {name: value for name, value in before.items() if name not in form.fields}
    if "isolation" in given:
        given["isolation"] = starting.isolation_for(given["isolation"], given.get("workspace", ""))
    # The key is stored with each session itself, which saves `once` its two writes.
    first, *others = form.start(actor_of(request), key_of(request), given)
    # Only what the person changed, so that later edits of a profile still come through.
    usual = starting.defaults(chosen.get("profile", "")) | {"after": chosen["after"]}
    own = {name: value for name, value in chosen.items() if value != usual[name]}
    if not earlier:
        request.session[_LAST_CHOICES] = own | {"profile": first.profile}
    if not others:
        return redirect(first)
    how = "one after another" if form.cleaned_data["order"] == starting.CHAINED else "side by side"
    return done(request, "overview", f"Queued {len(others) + 1} sessions, {how}.")


@operation()
@once
def run_demo(request: HttpRequest) -> HttpResponse:
    demo.require_stage()
    demo.launch(actor_of(request))
    return done(request, "overview", "The demo has started. Its provider is simulated.")


@operation()
@once
def send(request: HttpRequest, pk: UUID) -> HttpResponse:
    given = valid(forms.PromptForm(request.POST))
    if "as_note" in request.POST:
        actions.add_note(pk, given["prompt"], actor_of(request))
    else:
        variant = "" if given["variant"] == NO_VARIANT else given["variant"] or None
        actions.submit_prompt(
            pk, given["prompt"], actor_of(request), given["model"] or None, variant
        )
    return _back_to(request, pk)


@operation()
def stop(request: HttpRequest, pk: UUID) -> HttpResponse:
    stopped = actions.stop(pk, actor_of(request))
    return _back_to(request, pk, "" if stopped else NOTHING_OPEN)


@operation()
def approve(request: HttpRequest, pk: UUID) -> HttpResponse:
    given = valid(forms.AnswerForm(request.POST))
    call = actions.approve(pk, actor_of(request), given["always"], given["begins_with"])
    return _back_to(request, call.session_id)


@operation()
def deny(request: HttpRequest, pk: UUID) -> HttpResponse:
    call = actions.deny(pk, actor_of(request), valid(forms.AnswerForm(request.POST))["reason"])
    return _back_to(request, call.session_id)


@operation()
def withdraw_grants(request: HttpRequest, pk: UUID) -> HttpResponse:
    actions.withdraw_grants(pk, actor_of(request))
    return _back_to(request, pk, "Nothing in this tree is approved in advance any more.")


@operation("GET", "POST")
def session_settings(request: HttpRequest, pk: UUID) -> HttpResponse:
    session = get_object_or_404(Session, pk=pk)
    kind = forms.TitleForm if session.is_mirror else forms.SettingsForm
    current = {name: getattr(session, name) for name in ("title", *forms.POLICIES)}
    form = kind(request.POST if request.method == "POST" else None, initial=current)
    for field in form.fields.values():
        # Only what this person edited is saved, so another's change in the meantime stays.
        field.show_hidden_initial = True
    if form.is_valid():
        changes = {name: form.cleaned_data[name] for name in form.changed_data}
        actions.update_session(pk, actor_of(request), **changes)
        return _back_to(request, pk, "The settings are saved.")
    return dialog(request, "dialogs/settings.html", form, heading="Session settings", verb="Save")


def _back_to(request: HttpRequest, session_id: UUID, news: str = "") -> HttpResponse:
    return done(request, Session(pk=session_id).get_absolute_url(), news)
