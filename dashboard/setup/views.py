"""Settings. Every change is an edit of the settings file, and every trial is a worker's."""

import logging
from collections.abc import Callable
from typing import Any

from django.conf import settings
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils import timezone
from django.views.decorators.cache import never_cache
from django.views.decorators.debug import sensitive_post_parameters
from msgspec.structs import replace

from dashboard.access.roles import Role, actor_of, requires
from dashboard.pages.fragments import assemble
from dashboard.pages.views.answers import View, dialog, done, operation
from dashboard.setup import forms, showing
from sessions_app.checkup import Condition
from sessions_app.config import vendors
from sessions_app.config.schema import Provider
from sessions_app.config.watching import WATCHED_IN_FOLDERS
from sessions_app.refusals import Invalid, NotFound, Refused
from sessions_app.setup import editing, finding, reloading, trials
from sessions_app.setup.trials import Trial

logger = logging.getLogger(__name__)

# In the login's session and not in the address, so that no link can cause a billed request.
_TO_TEST = "provider_to_test"


def for_admins(*methods: str) -> Callable[[View], View]:
    return lambda view: never_cache(requires(Role.ADMIN)(operation(*methods)(view)))


@for_admins("GET")
def page(request: HttpRequest) -> HttpResponse:
    reloading.catch_up()
    return render(request, "setup/page.html", assemble(showing.fragments()))


@for_admins()
def doctor(request: HttpRequest) -> HttpResponse:
    answer = trials.ask(Trial.EVERYTHING if "everything" in request.POST else Trial.MACHINE)
    return render(request, "setup/diagnoses.html", {"answer": answer, "now": timezone.now()})


@sensitive_post_parameters("key")
@for_admins("GET", "POST")
def new_provider(request: HttpRequest) -> HttpResponse:
    form = forms.ConnectionForm(request.POST or None)
    if form.is_valid() and _saved(request, form, form.chosen_name, form.provider):
        return redirect("provider", form.chosen_name)
    context = {"form": form, "read_only": editing.why_read_only()}
    return render(request, "setup/new_provider.html", context, status=_status(form))


@sensitive_post_parameters("key")
@for_admins("GET", "POST")
def provider(request: HttpRequest, name: str) -> HttpResponse:
    old = _provider_named(name)
    row = showing.ProviderRow.of(name, old)
    shown: dict[str, Any] = {"initial": {"version": row.version}}
    is_picking = "others" in request.POST
    picks = forms.ModelsForm(request.POST if is_picking else None, auto_id="pick_%s", **shown)
    form = forms.ConnectionForm(None if is_picking else request.POST or None, name, old, **shown)
    if (picks.is_valid() and _saved(request, picks, name, replace(old, models=picks.models))) or (
        form.is_valid() and _saved(request, form, name, form.provider)
    ):
        request.session[_TO_TEST] = name
        return redirect("provider", name)
    context = {
        "row": row,
        "form": form,
        "picks": picks,
        "ticked": picks.ticked if is_picking else old.models,
        "tests_now": request.session.pop(_TO_TEST, "") == name and old.models,
        "read_only": editing.why_read_only(),
    }
    return render(request, "setup/provider.html", context, status=_status(form, picks))


@for_admins()
def listed_models(request: HttpRequest, name: str) -> HttpResponse:
    known = _provider_named(name)
    answer = trials.ask(Trial.MODELS, name, editing.version_of(known))
    usual = () if known.base_url or known.project else vendors.vendor_of(known).models
    shown = request.POST.getlist("shown")
    models = [model for model in answer.models or usual if model not in shown]
    return render(request, "setup/listed.html", {"answer": answer, "models": models})


@for_admins()
def test_provider(request: HttpRequest, name: str) -> HttpResponse:
    answer = trials.ask(Trial.PROVIDER, name, editing.version_of(_provider_named(name)))
    leads_on = "leads_on" in request.POST and answer.diagnoses[0].condition is Condition.OK
    return render(request, "setup/tested.html", {"answer": answer, "leads_on": leads_on})


@for_admins("GET", "POST")
def remove_provider(request: HttpRequest, name: str) -> HttpResponse:
    version = editing.version_of(_provider_named(name))
    form = forms.Versioned(request.POST or None, initial={"version": version})
    if form.is_valid():
        editing.remove_provider(name, form.cleaned_data["version"])
        return _changed(request, f"The provider {name} is removed.")
    profiles = [
        profile
        for profile, each in settings.TURNWATCH.profiles.items()
        if any(m.startswith(f"{name}/") for m in (each.model or "", *(each.fallback_models or ())))
    ]
    heading = f"Remove {name}?"
    return dialog(
        request, "setup/remove.html", form, heading=heading, verb="Remove", profiles=profiles
    )


@for_admins()
def watch(request: HttpRequest) -> HttpResponse:
    """A tool's usual folder, in one press."""
    if (kind := request.POST.get("kind", "")) not in WATCHED_IN_FOLDERS:
        raise Invalid(f"The kind is one of {', '.join(WATCHED_IN_FOLDERS)}.")
    editing.add_watch(finding.usual_watch(kind))
    return _changed(request, f"Watching {kind}. Its sessions appear as they are read.")


@for_admins("GET", "POST")
def new_watch(request: HttpRequest) -> HttpResponse:
    form = forms.WatchForm(request.POST or None)
    if form.is_valid():
        try:
            editing.add_watch(form.watch)
            return _changed(request, f"{form.watch.name} is added.")
        except Refused as refusal:
            form.refuse(refusal)
    return dialog(request, "dialogs/settings.html", form, heading="Watch a tool", verb="Watch")


@for_admins()
def unwatch(request: HttpRequest) -> HttpResponse:
    editing.remove_watch(name := request.POST.get("name", ""))
    return _changed(request, f"{name} is no longer watched. Its sessions stay.")


def _provider_named(name: str) -> Provider:
    reloading.catch_up()
    found: Provider | None = settings.TURNWATCH.providers.get(name)
    if found is None:
        raise NotFound(f"There is no provider named {name}.")
    return found


def _saved(request: HttpRequest, form: forms.Versioned, name: str, provider: Provider) -> bool:
    try:
        editing.save_provider(name, provider, form.cleaned_data["version"])
    except Refused as refusal:
        form.refuse(refusal)
        return False
    logger.info("%s saved the provider %s.", actor_of(request), name)
    messages.success(request, f"{name} is saved.")
    return True


def _changed(request: HttpRequest, news: str) -> HttpResponse:
    logger.info("%s changed the settings: %s", actor_of(request), news)
    return done(request, "settings", news)


def _status(*shown: forms.Versioned) -> int:
    return next((form.status for form in shown if form.errors), 200)
