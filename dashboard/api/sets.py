"""The routes that act on many sessions as one decision."""

from uuid import UUID

from django.http import HttpRequest, HttpResponse
from ninja import Router
from ninja.params import functions as param

from dashboard.access.roles import actor_of
from dashboard.api import schemas
from dashboard.api.responses import json_response
from dashboard.api.schemas import answers
from sessions_app import actions
from sessions_app.lifecycle.sets import Done, Results
from sessions_app.models import Turn
from sessions_app.refusals import Invalid, Refused

router = Router()

_RESULTS = answers(200, schemas.SetResults, 403, 422)
_IDS = param.Query(description="Up to 200 sessions' ids, with commas between them.")


@router.post("/sessions/cancel", response=_RESULTS)
def cancel_many(request: HttpRequest, body: schemas.SessionSet) -> HttpResponse:
    """Stop these and their descendants. No parent among them wakes because its child stopped."""
    return _told(actions.stop_all([each.id for each in body.sessions], actor_of(request)))


@router.get("/sessions/resume", response=answers(200, list[schemas.ResumeCandidate], 422))
def preview_resume_many(request: HttpRequest, ids: str = _IDS) -> HttpResponse:
    """What resuming these together would do. Those with nothing to resume are left out."""
    previews = actions.preview_resumes(_parsed(ids))
    return json_response([schemas.ResumeCandidate(s.pk, each) for s, each in previews.items()])


@router.post("/sessions/resume", response=_RESULTS)
def resume_many(request: HttpRequest, body: schemas.ResumptionSet) -> HttpResponse:
    """Resume or restart these. A parent waits for its restarted children, and answers once."""
    shown = {each.id: each.turn_id for each in body.sessions}
    return _told(actions.resume_all(shown, actor_of(request), body.model, body.budget_usd))


@router.get("/sessions/dismiss", response=answers(200, list[schemas.DismissCandidate], 422))
def preview_dismiss_many(request: HttpRequest, ids: str = _IDS) -> HttpResponse:
    """What dismissing each of these could do."""
    previews = actions.preview_dismissals(_parsed(ids))
    return json_response([schemas.DismissCandidate(s.pk, each) for s, each in previews.items()])


@router.post("/sessions/dismiss", response=_RESULTS)
def dismiss_many(request: HttpRequest, body: schemas.DismissalSet) -> HttpResponse:
    """Take these off the attention list."""
    shown = {each.id: each.shown or "" for each in body.sessions}
    return _told(actions.dismiss_all(shown, actor_of(request), body.run_held, body.subagents))


@router.post("/sessions/undismiss", response=_RESULTS)
def undismiss_many(request: HttpRequest, body: schemas.SessionSet) -> HttpResponse:
    """Undo the last dismissal in or below each of these."""
    last = dict.fromkeys(each.id for each in body.sessions)
    return _told(actions.undismiss_all(last, actor_of(request)))


def _parsed(ids: str) -> list[UUID]:
    try:
        return [UUID(word.strip()) for word in ids.split(",")]
    except ValueError:
        raise Invalid("ids must be sessions' ids, with commas between them.") from None


def _told(results: Results[Done]) -> HttpResponse:
    told = [
        schemas.SetResult(pk, False, result.status, str(result), None)
        if isinstance(result, Refused)
        else schemas.SetResult(pk, True, 200, None, result.pk if isinstance(result, Turn) else None)
        for pk, result in results.items()
    ]
    return json_response(schemas.SetResults(told))
