"""What operators do to one session. Every change goes through `sessions_app.actions`."""

from pathlib import Path
from uuid import UUID

from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render

from dashboard.access.once import key_of, once
from dashboard.access.roles import actor_of
from dashboard.pages import forms
from dashboard.pages.views.answers import dialog, done, operation, valid
from sessions_app import actions, catalog, demo, workspaces
from sessions_app.lifecycle.stopping import NOTHING_OPEN
from sessions_app.models import Session
from sessions_app.refusals import Refused

MAX_SUGGESTED_FOLDERS = 100
NO_VARIANT = "-"


@operation("GET", "POST")
def new_session(request: HttpRequest) -> HttpResponse:
    models = catalog.offered_models()
    form = forms.NewSessionForm(
        request.POST if request.method == "POST" else None,
        initial={"model": _last_model(request) or next(iter(models), "")},
    )
    if form.is_valid():
        given = {name: value for name, value in form.cleaned_data.items() if name != "once"}
        try:
            # The key is stored with the session itself, which saves `once` its two writes.
            return redirect(
                actions.create_session(
                    actor=actor_of(request), idempotency_key=key_of(request), **given
                )
            )
        except Refused as refusal:
            form.refuse(refusal)
    context = {
        "form": form,
        "models": models,
        "folders": _folders(),
        "has_provider": bool(settings.TURNWATCH.providers),
    }
    return render(request, "new_session.html", context, status=form.status if form.errors else 200)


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


def _last_model(request: HttpRequest) -> str:
    """The model of this person's last session, if that was recent and can still be asked."""
    newest = Session.objects.order_by("-created_at", "-id").values_list("created_by", "model")
    mine = (model for author, model in newest[:50] if author == actor_of(request))
    usable = (m for m in mine if m != catalog.DEMO_MODEL and catalog.find_provider(m))
    return next(usable, "")


def _folders() -> list[Path]:
    try:
        found = [path for root in workspaces.roots() for path in root.glob("[!.]*/")]
    except OSError:
        return []
    return sorted(path for path in found if str(path).isprintable())[:MAX_SUGGESTED_FOLDERS]
