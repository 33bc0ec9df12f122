"""Every route. Each docstring is that route's entry in the OpenAPI document."""

from typing import Any
from uuid import UUID

from django.http import HttpRequest, HttpResponse, HttpResponseBase
from ninja import Query, Router
from ninja.decorators import decorate_view
from ninja.params import functions as param

from dashboard.access.once import once
from dashboard.access.roles import Role, actor_of, require
from dashboard.api import auth, listing, output, progress, review, schemas, sets, stream, waiting
from dashboard.api.details import detail, detail_of
from dashboard.api.details import find_session as find_session
from dashboard.api.responses import json_response
from dashboard.api.schemas import answers as answers
from dashboard.looking import one_moment_of
from sessions_app import actions, archive, timeline
from sessions_app.lifecycle.dismissing import DismissPreview, dismiss_preview
from sessions_app.lifecycle.sets import only
from sessions_app.lifecycle.validation import require_native
from sessions_app.mirrors.sources import Ability, abilities_of
from sessions_app.refusals import Conflict, Invalid
from sessions_app.timeline import NoteView, ResumePreview, ToolView, TurnView
from sessions_app.timeline.views import part_view

router = Router()
router.add_router("", output.router)
router.add_router("", progress.router)
router.add_router("", review.router)
router.add_router("", sets.router)
router.add_router("", waiting.router)

SESSION = "/sessions/{uuid:session_id}"
CALL = "/tool-calls/{uuid:part_id}"
MAX_POSITION = 2**31 - 1

# What a request without a body means.
_NO_CHANGES = schemas.SessionChanges()
_PLAIN_RESUME = schemas.Resumption()
_PLAIN_DISMISSAL = schemas.Dismissal()
_ONCE = schemas.Approval()
_NO_REASON = schemas.Denial()


@router.post("/sessions", response=answers(201, schemas.SessionDetail, 403, 409, 413, 422))
def create_session(
    request: HttpRequest,
    body: schemas.NewSession,
    key: str = param.Header(
        "", alias="Idempotency-Key", description="A repeat creates nothing new."
    ),
) -> HttpResponse:
    """Start a session. With a prompt, its first turn is queued at once."""
    fields = body.given()
    session = actions.create_session(actor=actor_of(request), idempotency_key=key, **fields)
    response = detail(session.pk, status=201)
    response["Location"] = f"{request.path}/{session.pk}"
    return response


@router.get("/sessions", response=answers(200, schemas.SessionPage, 422))
def list_sessions(request: HttpRequest, filters: Query[listing.Filters]) -> HttpResponse:
    """List sessions and subagents, newest first, without their turns."""
    if unknown := sorted(request.GET.keys() - listing.Filters.model_fields.keys()):
        known = ", ".join(listing.Filters.model_fields)
        raise Invalid(f"There is no filter named {unknown[0][:80]!r}. There are: {known}.")
    return json_response(listing.page(filters))


@router.get(SESSION, response=answers(200, schemas.SessionDetail, 404, 422))
def get_session(
    request: HttpRequest,
    session_id: UUID,
    limit: int | None = param.Query(
        None, ge=1, le=MAX_POSITION, description="Only the last attempts."
    ),
    before: int | None = param.Query(
        None, ge=1, le=MAX_POSITION, description="An answer's `earlier`."
    ),
) -> HttpResponse:
    """Read a session with its turns, attempts and parts."""
    with one_moment_of(lambda: find_session(session_id)) as session:
        return json_response(detail_of(session, limit, before))


@router.patch(SESSION, response=answers(200, schemas.SessionDetail, 403, 404, 409, 422))
def change_session(
    request: HttpRequest,
    session_id: UUID,
    body: schemas.SessionChanges = _NO_CHANGES,
) -> HttpResponse:
    """Change only the fields that are sent. Policies reach the session's descendants too."""
    actions.update_session(session_id, actor_of(request), **body.model_dump(exclude_unset=True))
    return detail(session_id)


@router.post(f"{SESSION}/turns", response=answers(201, TurnView, 403, 404, 409, 413, 422))
@decorate_view(once)
def send_prompt(request: HttpRequest, session_id: UUID, body: schemas.NewTurn) -> HttpResponse:
    """Add a turn. It queues behind one that is running. Takes an `Idempotency-Key`."""
    turn = actions.submit_prompt(session_id, actor=actor_of(request), **body.model_dump())
    return json_response(TurnView.of(turn, False, None, []), 201)


@router.post(f"{SESSION}/notes", response=answers(201, NoteView, 403, 404, 409, 413, 422))
@decorate_view(once)
def add_note(request: HttpRequest, session_id: UUID, body: schemas.NewNote) -> HttpResponse:
    """Steer a session. The model gets the note at its next step. Takes an `Idempotency-Key`."""
    note = actions.add_note(session_id, body.text, actor_of(request))
    return json_response(NoteView.of(note), 201)


@router.get(f"{SESSION}/resume", response=answers(200, ResumePreview, 404, 409))
def preview_resume(request: HttpRequest, session_id: UUID) -> HttpResponse:
    """What a resume would keep, ask again and leave in doubt, and who would get the result."""
    session = find_session(session_id)
    if Ability.RESUME not in abilities_of(session):
        require_native(session)
    preview = timeline.resume_preview(session)
    if preview is None:
        raise Conflict("There is nothing to resume.")
    return json_response(preview)


@router.post(f"{SESSION}/resume", response=answers(201, TurnView, 403, 404, 409, 413, 422))
def resume(
    request: HttpRequest, session_id: UUID, body: schemas.Resumption = _PLAIN_RESUME
) -> HttpResponse:
    """Take up the step that was cut, in a new turn. This also restarts a subagent."""
    turn = actions.resume(session_id, actor_of(request), **body.model_dump())
    return json_response(TurnView.of(turn, False, None, []), 201)


@router.post(f"{SESSION}/cancel", response=answers(200, schemas.SessionDetail, 403, 404, 409))
def cancel(request: HttpRequest, session_id: UUID) -> HttpResponse:
    """Stop the session and its descendants. All of them have settled when this answers."""
    actions.stop(session_id, actor_of(request))
    return detail(session_id)


@router.get(f"{SESSION}/dismiss", response=answers(200, DismissPreview, 404))
def preview_dismiss(request: HttpRequest, session_id: UUID) -> HttpResponse:
    """What a dismissal would take off the list, start, and let go on."""
    return json_response(dismiss_preview(find_session(session_id)))


@router.post(f"{SESSION}/dismiss", response=answers(200, schemas.SessionDetail, 403, 404, 409, 422))
def dismiss(
    request: HttpRequest, session_id: UUID, body: schemas.Dismissal = _PLAIN_DISMISSAL
) -> HttpResponse:
    """Take the session off the attention list, and release the prompts held behind it."""
    actions.dismiss(session_id, actor_of(request), body.shown or "", body.run_held, body.subagents)
    return detail(session_id)


@router.post(f"{SESSION}/undismiss", response=answers(200, schemas.SessionDetail, 403, 404, 409))
def undismiss(request: HttpRequest, session_id: UUID) -> HttpResponse:
    """Undo the last dismissal in or below the session. Work that it started is not taken back."""
    only(actions.undismiss_all({session_id: None}, actor_of(request)))
    return detail(session_id)


@router.get(f"{SESSION}/grants", response=answers(200, list[schemas.Grant], 404))
def grants(request: HttpRequest, session_id: UUID) -> HttpResponse:
    """The standing approvals in the session's tree."""
    return json_response(find_session(session_id).root.grants)


@router.delete(f"{SESSION}/grants", response=answers(200, list[schemas.Grant], 403, 404, 409))
def withdraw_grants(request: HttpRequest, session_id: UUID) -> HttpResponse:
    """End them all, so that such calls wait for approval again."""
    actions.withdraw_grants(session_id, actor_of(request))
    return json_response([])


@router.post(f"{CALL}/approve", response=answers(200, ToolView, 403, 404, 409, 422))
def approve(request: HttpRequest, part_id: UUID, body: schemas.Approval = _ONCE) -> HttpResponse:
    """Let a call that waits for approval run."""
    if body.prefix and not body.always:
        raise Invalid("A prefix needs `always` to be true.")
    call = actions.approve(part_id, actor_of(request), body.always, body.prefix or "")
    return json_response(part_view(call, ""))


@router.post(f"{CALL}/deny", response=answers(200, ToolView, 403, 404, 409, 413, 422))
def deny(request: HttpRequest, part_id: UUID, body: schemas.Denial = _NO_REASON) -> HttpResponse:
    """Refuse a call that waits for approval, and those after it in its step."""
    call = actions.deny(part_id, actor_of(request), body.reason or "")
    return json_response(part_view(call, ""))


@router.get(
    f"{SESSION}/events",
    response=answers(200, None, 404, 422),
    openapi_extra={"responses": {200: {"content": {"text/event-stream": {}}}}},
)
def follow_events(
    request: HttpRequest,
    session_id: UUID,
    last_seen: str = param.Header(
        "", alias="Last-Event-ID", description="Resume after this event."
    ),
    after: str = param.Query("", description="The same, for clients that cannot set a header."),
) -> HttpResponse:
    """Server-sent events: the stored ones from the start, then new ones and live text."""
    last_seq = find_session(session_id).last_seq
    given = last_seen.strip() or after or "0"
    if not (given.isdecimal() and len(given) < 12 and int(given) <= last_seq):
        raise Invalid(f"Last-Event-ID and after take an event's number, from 0 to {last_seq}.")
    check, credentials = auth.later_check(request), auth.credentials_of(request)
    return stream.admit(request, stream.Reader(session_id, int(given), check, credentials))


@router.get(f"{SESSION}/export", response=answers(200, dict[str, Any], 403, 404, 409))
def export(request: HttpRequest, session_id: UUID) -> HttpResponseBase:
    """The session and its descendants, as `turnwatch import` reads them. For admins only."""
    require(request.user, Role.ADMIN)  # It holds captures and low-level causes.
    return archive.download(request, [session_id])
