"""The routes that end a wait: for an answer, or for another session."""

from uuid import UUID

from django.http import HttpRequest, HttpResponse
from ninja import Router
from pydantic import Field

from dashboard.access.roles import actor_of
from dashboard.api import schemas
from dashboard.api.responses import json_response
from dashboard.api.schemas import answers
from sessions_app import actions, timeline
from sessions_app.timeline.views import SessionView, ToolView, part_view

router = Router()


class Answer(schemas.Body):
    text: str = Field(description="One of the question's options, or any other text.")


@router.post(
    "/tool-calls/{uuid:part_id}/answer", response=answers(200, ToolView, 403, 404, 409, 413, 422)
)
def answer(request: HttpRequest, part_id: UUID, body: Answer) -> HttpResponse:
    """Answer a question that waits."""
    return json_response(part_view(actions.answer(part_id, actor_of(request), body.text), ""))


@router.post(
    "/sessions/{uuid:session_id}/release", response=answers(200, SessionView, 403, 404, 409)
)
def release(request: HttpRequest, session_id: UUID) -> HttpResponse:
    """Start a session that waits for the one that its `after` names."""
    actions.release(session_id, actor_of(request))
    return json_response(SessionView.of(timeline.sessions_for_reading().get(pk=session_id)))
