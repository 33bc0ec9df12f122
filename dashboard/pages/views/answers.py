"""How a view answers an action. What it changed reaches every tab alike, over the socket."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods

from dashboard.access.roles import Role, requires
from dashboard.pages.forms import Form
from sessions_app.refusals import Invalid, Refused

View = Callable[..., HttpResponse]
_HEADINGS = {400: "Bad request", 403: "Not allowed", 404: "Not found", 413: "Too large"}


def is_htmx(request: HttpRequest) -> bool:
    return bool(getattr(request, "htmx", False))


def operation(*methods: str) -> Callable[[View], View]:
    """For operators only. A refusal is shown in the record's own words, with its status."""

    def decorate(view: View) -> View:
        @wraps(view)
        def guarded(request: HttpRequest, /, **arguments: Any) -> HttpResponse:
            try:
                return view(request, **arguments)
            except Refused as refusal:
                return refused(request, str(refusal), refusal.status)

        return require_http_methods(methods or ["POST"])(requires(Role.OPERATOR)(guarded))

    return decorate


def done(
    request: HttpRequest, place: str, news: str = "", is_partial: bool = False, **context: Any
) -> HttpResponse:
    if not is_htmx(request):
        if news:
            messages.add_message(
                request, messages.WARNING if is_partial else messages.SUCCESS, news
            )
        return redirect(place)
    tone = "amber" if is_partial else "green"
    return render(request, "toast.html", {"text": news, "tone": tone, **context})


def refused(request: HttpRequest, sentence: str, status: int) -> HttpResponse:
    template = "toast.html" if is_htmx(request) else "errors/refused.html"
    context = {"text": sentence, "tone": "amber", "status": status}
    context["heading"] = _HEADINGS.get(status, "That cannot be done")
    return render(request, template, context, status=status)


def dialog(request: HttpRequest, template: str, form: Form, **context: Any) -> HttpResponse:
    """A form over the page that asked for it, or on a page of its own."""
    frame = "dialogs/overlay.html" if is_htmx(request) else "dialogs/page.html"
    status = form.status if form.errors else 200
    return render(request, template, {"frame": frame, "form": form, **context}, status=status)


def valid(form: Form) -> dict[str, Any]:
    if not form.is_valid():
        refusal = Invalid(" ".join(str(e) for errors in form.errors.values() for e in errors))
        refusal.status = form.status
        raise refusal
    return form.cleaned_data
