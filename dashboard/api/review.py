"""The routes that show what a tree changed, and decide what becomes of it."""

from dataclasses import dataclass
from uuid import UUID

from django.http import HttpRequest, HttpResponse
from ninja import Router
from ninja.params import functions as param
from pydantic import Field, StrictBool

from dashboard.access.roles import actor_of
from dashboard.api import schemas
from dashboard.api.details import detail, find_session
from dashboard.api.responses import json_response
from dashboard.api.schemas import answers
from sessions_app import actions
from sessions_app.files import reading
from sessions_app.review.deciding import KeepPreview
from sessions_app.snapshot import one_moment
from sessions_app.timeline.views import ChangeView, ToolView, part_view

router = Router()

SESSION = "/sessions/{uuid:session_id}"
# These may store a snapshot before they read, which `one_moment` would refuse.
LOOK_BEFORE_READING = {"get_session", "read_changes", "read_patch", "preview_keep"}


class Decision(schemas.Body):
    shown: str | None = Field(
        default=None, description="A preview's `shown`: act only if nothing has changed since."
    )


class Keeping(Decision):
    merge: StrictBool = Field(
        default=False, description="Also merge it into the branch that the session began from."
    )


class Forking(schemas.Body):
    attempt_id: UUID = Field(description="The fork begins just before this attempt.")
    prompt: str | None = Field(default=None, description="Without one, that step is asked again.")
    model: str | None = Field(default=None, description="By default, the session's.")


@dataclass
class Changes:
    files: list[ChangeView]
    unknown: str | None


@dataclass
class KeptBranch:
    branch: str
    commit: str


_PLAIN_KEEP = Keeping()
_PLAIN_DISCARD = Decision()


@router.get(f"{SESSION}/changes", response=answers(200, Changes, 404))
def read_changes(request: HttpRequest, session_id: UUID) -> HttpResponse:
    """How the files of the session's tree differ from its start, committed or not."""
    actions.look_at_files(session_id)
    with one_moment():
        found = reading.changes_of(find_session(session_id))
    return json_response(
        Changes([ChangeView.of(file.change) for file in found.files], found.unknown)
    )


@router.get(
    f"{SESSION}/patch",
    response=answers(200, None, 404, 409),
    openapi_extra={"responses": {200: {"content": {"text/x-diff": {}}}}},
)
def read_patch(request: HttpRequest, session_id: UUID) -> HttpResponse:
    """The same, as a patch that `git apply` takes."""
    actions.look_at_files(session_id)
    return HttpResponse(reading.patch_of(find_session(session_id)), content_type="text/x-diff")


@router.get(f"{SESSION}/keep", response=answers(200, KeepPreview, 404, 409))
def preview_keep(request: HttpRequest, session_id: UUID) -> HttpResponse:
    """What Keep would make, and whether it could be merged."""
    actions.look_at_files(session_id)
    return json_response(actions.preview_keep(session_id))


@router.post(f"{SESSION}/keep", response=answers(200, KeptBranch, 403, 404, 409, 422))
def keep(request: HttpRequest, session_id: UUID, body: Keeping = _PLAIN_KEEP) -> HttpResponse:
    """Make the work a branch of the repository. A repeat gives the same answer."""
    kept = actions.keep(session_id, actor_of(request), body.merge, body.shown or "")
    return json_response(KeptBranch(kept.branch, kept.commit))


@router.post(f"{SESSION}/discard", response=answers(200, schemas.SessionDetail, 403, 404, 409, 422))
def discard(
    request: HttpRequest, session_id: UUID, body: Decision = _PLAIN_DISCARD
) -> HttpResponse:
    """Remove the session's clone. The record and the patch stay."""
    actions.discard(session_id, actor_of(request), body.shown or "")
    return detail(session_id)


@router.post(
    f"{SESSION}/fork", response=answers(201, schemas.SessionDetail, 403, 404, 409, 413, 422)
)
def fork(
    request: HttpRequest,
    session_id: UUID,
    body: Forking,
    key: str = param.Header("", alias="Idempotency-Key", description="A repeat makes no new fork."),
) -> HttpResponse:
    """Start a new session from just before a step, with the history and files of that moment."""
    new = actions.fork(session_id, body.attempt_id, actor_of(request), body.prompt, body.model, key)
    response = detail(new.pk, status=201)
    response["Location"] = request.path.replace(f"{session_id}/fork", str(new.pk))
    return response


@router.post("/tool-calls/{uuid:part_id}/revert", response=answers(200, ToolView, 403, 404, 409))
def revert(request: HttpRequest, part_id: UUID) -> HttpResponse:
    """Take back what a call changed, if none of those files has changed since."""
    return json_response(part_view(actions.revert(part_id, actor_of(request)), ""))
