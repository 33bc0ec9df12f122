"""Error pages. An action that fails gets the same sentence as a toast, and the page stays."""

import sys

from django.conf import settings
from django.core.exceptions import (
    BadRequest,
    RequestDataTooBig,
    TooManyFieldsSent,
    TooManyFilesSent,
)
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.http.multipartparser import MultiPartParserError
from django.template.loader import render_to_string

from dashboard.pages.views.answers import refused
from sessions_app import health

TOO_LARGE = "That is too large: a request may have up to 8 MiB, and a prompt up to 1 MiB."
_HEADINGS = {413: "Too large", 500: "Turnwatch hit an error of its own"}


def bad_request(request: HttpRequest, exception: Exception) -> HttpResponse:
    match exception:
        case RequestDataTooBig():
            return _answer(request, TOO_LARGE, 413)
        case TooManyFilesSent():
            most = settings.DATA_UPLOAD_MAX_NUMBER_FILES
            sentence = f"Choose at most {most:,} files at a time, or send them as one zip."
            return _answer(request, sentence, 413)
        case TooManyFieldsSent():
            most = settings.DATA_UPLOAD_MAX_NUMBER_FIELDS
            return _answer(request, f"A form may have at most {most:,} fields.", 413)
        case MultiPartParserError():
            return _answer(request, "The form did not arrive whole. Send it again.", 400)
        case BadRequest():
            return _answer(request, str(exception), 400)
    return _answer(request, "The request, or the host name that it was sent to, is not valid.", 400)


def forbidden(request: HttpRequest, exception: Exception) -> HttpResponse:
    return _answer(request, str(exception) or "Your role does not allow this.", 403)


def not_found(request: HttpRequest, exception: Exception) -> HttpResponse:
    return _answer(request, "There is nothing at this address. It may have been pruned.", 404)


def stale_form(request: HttpRequest, reason: str = "") -> HttpResponse:
    sentence = "This form is out of date, or came from another site. Reload the page and try again."
    return _answer(request, sentence, 403)


def server_error(request: HttpRequest) -> HttpResponse:
    is_htmx = "HX-Request" in request.headers
    if cause := health.cause_of(sys.exception()):
        sentence = f"{cause} Nothing can be recorded until that is mended."
        return without_database(request.path, is_htmx, sentence, 503)
    sentence = "Turnwatch's log has the cause of this error. Running sessions are not affected."
    return without_database(request.path, is_htmx, sentence, 500)


def without_database(path: str, is_htmx: bool, sentence: str, status: int) -> HttpResponse:
    """An answer for when the visitor cannot be looked up."""
    if path.startswith("/api/"):
        return JsonResponse({"detail": sentence}, status=status)
    heading = _HEADINGS.get(status, "Turnwatch cannot work just now")
    context = {"text": sentence, "tone": "amber", "status": status, "heading": heading}
    html = render_to_string("toast.html" if is_htmx else "errors/refused.html", context)
    policy = {"Content-Security-Policy": settings.CONTENT_SECURITY_POLICY}
    return HttpResponse(html, status=status, headers=policy)


def _answer(request: HttpRequest, sentence: str, status: int) -> HttpResponse:
    if request.path.startswith("/api/"):
        return JsonResponse({"detail": sentence}, status=status)
    return refused(request, sentence, status)
