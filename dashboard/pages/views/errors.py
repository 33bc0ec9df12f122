"""Error pages. An action that fails gets the same sentence as a toast, and the page stays."""

from django.core.exceptions import BadRequest, RequestDataTooBig
from django.http import HttpRequest, HttpResponse, JsonResponse

from dashboard.pages.views.answers import refused


def bad_request(request: HttpRequest, exception: Exception) -> HttpResponse:
    if isinstance(exception, RequestDataTooBig):
        return _answer(request, "That is too large: a prompt may have up to 1 MiB.", 413)
    if isinstance(exception, BadRequest):
        return _answer(request, str(exception), 400)
    return _answer(request, "The request, or the host name that it was sent to, is not valid.", 400)


def forbidden(request: HttpRequest, exception: Exception) -> HttpResponse:
    return _answer(request, str(exception) or "Your role does not allow this.", 403)


def not_found(request: HttpRequest, exception: Exception) -> HttpResponse:
    return _answer(request, "There is nothing at this address. It may have been pruned.", 404)


def stale_form(request: HttpRequest, reason: str = "") -> HttpResponse:
    sentence = "This form is out of date, or came from another site. Reload the page and try again."
    return _answer(request, sentence, 403)


def _answer(request: HttpRequest, sentence: str, status: int) -> HttpResponse:
    if request.path.startswith("/api/"):
        return JsonResponse({"detail": sentence}, status=status)
    return refused(request, sentence, status)
