"""JSON out, errors included."""

import logging

import msgspec
from django.core.exceptions import PermissionDenied, RequestDataTooBig, SuspiciousOperation
from django.db import DatabaseError, InterfaceError
from django.http import HttpRequest, HttpResponse
from ninja.errors import HttpError, ValidationError

from sessions_app import health
from sessions_app.refusals import Refused
from sessions_app.text import clip, storable_json

logger = logging.getLogger(__name__)

MAX_PROBLEMS_NAMED = 5
_OUR_WORDS = {
    "missing": "is required",
    "extra_forbidden": "is not a known field",
    "model_type": "must be a JSON object",
    "model_attributes_type": "must be a JSON object",
}


class NotSignedIn(Refused):
    status = 401


def encode(value: object) -> bytes:
    try:
        return msgspec.json.encode(value)
    except UnicodeEncodeError:
        # A model's arguments are stored as they came, and may hold half a surrogate pair.
        return msgspec.json.encode(storable_json(msgspec.to_builtins(value)))


def json_response(value: object, status: int = 200) -> HttpResponse:
    """The timeline's dataclasses need no second validation, which is slow for a long session."""
    return HttpResponse(encode(value), status=status, content_type="application/json")


def error_response(status: int, detail: str) -> HttpResponse:
    response = json_response({"detail": detail}, status)
    if status == NotSignedIn.status:
        response["WWW-Authenticate"] = "Bearer"
    return response


def explain(request: HttpRequest, error: Exception) -> HttpResponse:
    match error:
        case Refused():
            return error_response(error.status, str(error))
        case PermissionDenied():
            return error_response(403, str(error))
        case RequestDataTooBig():
            return error_response(413, "The request's body is too large. A prompt may have 1 MiB.")
        case SuspiciousOperation():
            return error_response(422, "The request has too many parameters.")
        case ValidationError():
            return error_response(422, _problems(error))
        case HttpError(__cause__=cause):
            # django-ninja raises this by itself only for a body that does not parse.
            where = "it is nested too deeply" if isinstance(cause, RecursionError) else cause
            return error_response(422, f"The body is not valid JSON: {where}.")
        case DatabaseError() | InterfaceError() if sentence := health.cause_of(error):
            logger.warning("%s cannot use the database: %s", request.path, error)
            return error_response(503, f"{sentence} Try again once that is mended.")
    logger.error("%s %r failed.", request.method, request.path, exc_info=error)
    return error_response(500, "Turnwatch hit an error of its own. The server's log has the cause.")


def _problems(error: ValidationError) -> str:
    sentences = []
    for problem in error.errors[:MAX_PROBLEMS_NAMED]:
        source, *path = problem["loc"]
        # A body's path begins with the name of the view's own parameter.
        names = path[1:] if source == "body" else path[-1:]
        subject = clip(".".join(map(str, names)), 80) or f"The {source}"
        said = problem["msg"].replace("Input should", "must")
        sentences.append(f"{subject} {_OUR_WORDS.get(problem['type'], said)}.")
    return " ".join(sentences)
