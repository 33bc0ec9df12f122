"""What people do to sessions. Pages, the API, the admin and commands all come through here.

Each takes the `actor` to record, and raises a `sessions_app.refusals.Refused` if it declines.
What is done to a watched session goes to its server. An imported one is read-only.

Those that end in `_all` take a set of sessions, and give each one's result or its refusal.
"""

from collections.abc import Collection, Mapping
from datetime import datetime
from uuid import UUID

from sessions_app import lifecycle, sql
from sessions_app.lifecycle import (
    add_note,
    create_session,
    dismiss,
    sets,
    update_session,
    withdraw_grants,
)
from sessions_app.lifecycle.dismissing import Dismissed, DismissPreview, dismiss_preview
from sessions_app.lifecycle.following import release
from sessions_app.lifecycle.questions import answer
from sessions_app.lifecycle.stopping import NOTHING_OPEN
from sessions_app.mirrors import remote
from sessions_app.mirrors.sources import Ability, abilities_of
from sessions_app.models import Part, Session, Turn
from sessions_app.refusals import Conflict, NothingToDo, Refused
from sessions_app.review.deciding import discard, keep, look_at_files, preview_keep, revert
from sessions_app.review.forks import fork, preview_fork
from sessions_app.snapshot import one_moment
from sessions_app.timeline.preview import ResumePreview, resume_previews
from sessions_app.transitions import OPEN_TURN

__all__ = [
    "add_note",
    "answer",
    "approve",
    "create_session",
    "deny",
    "discard",
    "dismiss",
    "dismiss_all",
    "fork",
    "keep",
    "look_at_files",
    "preview_dismissals",
    "preview_fork",
    "preview_keep",
    "preview_resumes",
    "release",
    "resume",
    "resume_all",
    "revert",
    "stop",
    "stop_all",
    "submit_prompt",
    "undismiss_all",
    "update_session",
    "withdraw_grants",
]


def submit_prompt(
    session_id: UUID, prompt: str, actor: str, model: str | None = None, variant: str | None = None
) -> Turn:
    is_watched = "SELECT 1 FROM sessions_app_session WHERE id = %s AND watch <> ''"
    if sql.rows(is_watched, sql.as_id(Session, session_id)):
        session = Session.objects.get(pk=session_id)
        return remote.submit_prompt(session, prompt, actor, model, variant)
    return lifecycle.submit_prompt(session_id, prompt, actor, model, variant)


def resume(
    session_id: UUID,
    actor: str,
    model: str | None = None,
    turn_id: UUID | None = None,
    budget_usd: float | None = None,
    note: str | None = None,
) -> Turn:
    """Also restarts a subagent. With `turn_id`, only if that is still the turn to resume.

    With the budget spent and no new one given, the turn is made, and fails with that cause.
    """
    shown = {sql.as_id(Session, session_id): turn_id}
    even_if_spent = budget_usd is None
    return sets.only(resume_all(shown, actor, model, budget_usd, even_if_spent, note))


def resume_all(
    shown: Mapping[UUID, UUID | None],
    actor: str,
    model: str | None = None,
    budget_usd: float | None = None,
    even_if_spent: bool = False,
    note: str | None = None,
) -> sets.Results[Turn]:
    watched = _watched_among(shown)
    own = {pk: turn_id for pk, turn_id in shown.items() if pk not in watched}
    results = lifecycle.resume_all(own, actor, model, budget_usd, even_if_spent, note)
    if note is None:
        theirs = {each: shown[pk] for pk, each in watched.items()}
        results |= remote.resume_all(theirs, actor, model)
    else:
        refusal = Conflict("Another tool's session takes no note. Resume it without one.")
        results |= dict.fromkeys(watched, refusal)
    return {pk: results[pk] for pk in shown}


@one_moment()
def preview_resumes(session_ids: Collection[UUID]) -> dict[Session, ResumePreview]:
    """Those that have nothing to resume are left out."""
    return resume_previews([s for s in _named(session_ids) if Ability.RESUME in abilities_of(s)])


def stop(session_id: UUID, actor: str) -> bool:
    """Returns whether anything was open."""
    return sets.did_anything(stop_all([sql.as_id(Session, session_id)], actor))


def stop_all(session_ids: Collection[UUID], actor: str) -> sets.Results[None]:
    watched = _watched_among(session_ids)
    results = lifecycle.stop_all([pk for pk in session_ids if pk not in watched], actor)
    for session in watched.values():
        # Parents come first, and stopping one stops its descendants.
        if session.parent_id in results and session.state in OPEN_TURN:
            results[session.pk] = results[session.parent_id]
            continue
        try:
            results[session.pk] = None if remote.stop(session, actor) else NothingToDo(NOTHING_OPEN)
        except Refused as refusal:
            results[session.pk] = refusal
    return {pk: results[pk] for pk in session_ids}


def dismiss_all(
    shown: Mapping[UUID, str], actor: str, run_held: bool = True, subagents: bool = True
) -> sets.Results[Dismissed]:
    sets.require_few(shown)
    return lifecycle.dismiss_all(shown, actor, run_held, subagents)


@one_moment()
def preview_dismissals(session_ids: Collection[UUID]) -> dict[Session, DismissPreview]:
    return {session: dismiss_preview(session) for session in _named(session_ids)}


def undismiss_all(
    dismissals: Mapping[UUID, datetime | None], actor: str
) -> sets.Results[list[UUID]]:
    sets.require_few(dismissals)
    return lifecycle.undismiss_all(dismissals, actor)


def approve(part_id: UUID, actor: str, always: bool = False, prefix: str = "") -> Part:
    """With `always`, like calls are approved too, now and later."""
    if session := _watched(parts=part_id):
        return remote.approve(session, part_id, actor, always, prefix)
    return lifecycle.approve(part_id, actor, always, prefix)


def deny(part_id: UUID, actor: str, reason: str = "") -> Part:
    if session := _watched(parts=part_id):
        return remote.deny(session, part_id, actor, reason)
    return lifecycle.deny(part_id, actor, reason)


def _named(session_ids: Collection[UUID]) -> list[Session]:
    """Those that exist, in the order given."""
    sets.require_few(session_ids)
    found = Session.objects.select_related("root", "parent", "current_turn").in_bulk(session_ids)
    return [found[pk] for pk in dict.fromkeys(session_ids) if pk in found]


def _watched_among(session_ids: Collection[UUID]) -> dict[UUID, Session]:
    """Parents first."""
    sets.require_few(session_ids)
    found = Session.objects.exclude(watch="").filter(pk__in=list(session_ids))
    return {session.pk: session for session in found.order_by("depth", "pk")}


def _watched(**lookup: UUID) -> Session | None:
    return Session.objects.exclude(watch="").filter(**lookup).first()
