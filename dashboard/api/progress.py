"""The routes that are there for `turnwatch run --server`."""

from typing import Any
from uuid import UUID

from django.http import HttpRequest, HttpResponse
from ninja import Router
from ninja.params import functions as param

from dashboard.api.details import find_session
from dashboard.api.responses import json_response
from dashboard.api.schemas import answers
from dashboard.terminal import progress
from sessions_app import profiles

router = Router()


@router.get("/sessions/{uuid:session_id}/progress", response=answers(200, dict[str, Any], 404, 422))
def read_progress(
    request: HttpRequest,
    session_id: UUID,
    after: int = param.Query(0, ge=0, lt=2**31, description="The last answer's `after`."),
) -> HttpResponse:
    """The lines and the exit status that `turnwatch run --server` shows. The words may change."""
    return json_response(progress.since(find_session(session_id), after))


@router.get("/default-model", response=answers(200, dict[str, str], 422))
def read_default_model(
    request: HttpRequest, profile: str = param.Query("", description="A profile's name.")
) -> HttpResponse:
    """The model that `turnwatch run` takes when it is given none, as `{model}`."""
    return json_response({"model": profiles.default_model(profile)})
