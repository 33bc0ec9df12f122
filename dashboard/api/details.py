"""One session, as routes find it and answer with it."""

from uuid import UUID

from django.http import HttpResponse

from dashboard.api import schemas
from dashboard.api.responses import json_response
from sessions_app import timeline
from sessions_app.models import Session
from sessions_app.refusals import NotFound
from sessions_app.snapshot import one_moment
from sessions_app.timeline import SessionView


def find_session(session_id: UUID) -> Session:
    session = timeline.sessions_for_reading().filter(pk=session_id).first()
    if session is None:
        raise NotFound("There is no such session.")
    return session


@one_moment()
def detail(
    session_id: UUID, status: int = 200, limit: int | None = None, before: int | None = None
) -> HttpResponse:
    session = find_session(session_id)
    stretch = timeline.read(session, limit=limit, before=before)
    detail = schemas.SessionDetail(**vars(SessionView.of(session)), **vars(stretch))
    return json_response(detail, status)
