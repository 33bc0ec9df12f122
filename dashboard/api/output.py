"""The route that reads a call's output whole."""

from uuid import UUID

from django.http import HttpRequest, HttpResponse
from ninja import Router

from dashboard.api import schemas
from sessions_app import outputs
from sessions_app.models import Part
from sessions_app.refusals import NotFound
from sessions_app.vocabulary import PartType

router = Router()


@router.get(
    "/tool-calls/{uuid:part_id}/output",
    response={200: None, 401: schemas.Error, 404: schemas.Error},
    openapi_extra={"responses": {200: {"content": {"text/plain": {}}}}},
)
def read_output(request: HttpRequest, part_id: UUID) -> HttpResponse:
    """A call's whole output as plain text, or what it has printed so far."""
    call = Part.objects.filter(pk=part_id, type=PartType.TOOL).first()
    if call is None:
        raise NotFound("There is no such tool call.")
    return HttpResponse(outputs.whole(call), content_type="text/plain; charset=utf-8")
