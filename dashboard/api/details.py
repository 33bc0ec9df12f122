"""One session, as routes find it and answer with it."""

from uuid import UUID

from django.http import HttpResponse

from dashboard.api import schemas
from dashboard.api.responses import json_response
from sessions_app import timeline
from sessions_app.models import Session
from sessions_app.refusals import NotFound
from sessions_app.snapshot import one_moment
from sessions_app.timeline import file_totals


def find_session(session_id: UUID) -> Session:
    session = timeline.sessions_for_reading().filter(pk=session_id).first()
    if session is None:
        raise NotFound("There is no such session.")
    return session


@one_moment()
def detail(
    session_id: UUID, status: int = 200, limit: int | None = None, before: int | None = None
) -> HttpResponse:
    return json_response(detail_of(find_session(session_id), limit, before), status)


def detail_of(session: Session, limit: int | None, before: int | None) -> schemas.SessionDetail:
    [view] = file_totals.views_of([session])
    stretch = timeline.read(session, limit=limit, before=before)
    return schemas.SessionDetail(**vars(view), **vars(stretch))
