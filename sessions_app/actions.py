"""What people do to sessions. Pages, the API, the admin and commands all come through here.

Each takes the `actor` to record, and raises a `sessions_app.refusals.Refused` if it declines.
What is done to a watched session goes to its server. An imported one is read-only.
"""

from uuid import UUID

from sessions_app import lifecycle
from sessions_app.lifecycle import (
    add_note,
    create_session,
    dismiss,
    update_session,
    withdraw_grants,
)
from sessions_app.mirrors import remote
from sessions_app.models import Part, Session, Turn

__all__ = [
    "add_note",
    "approve",
    "create_session",
    "deny",
    "dismiss",
    "resume",
    "stop",
    "submit_prompt",
    "update_session",
    "withdraw_grants",
]


def submit_prompt(
    session_id: UUID, prompt: str, actor: str, model: str | None = None, variant: str | None = None
) -> Turn:
    if session := _watched(pk=session_id):
        return remote.submit_prompt(session, prompt, actor, model, variant)
    return lifecycle.submit_prompt(session_id, prompt, actor, model, variant)


def resume(
    session_id: UUID, actor: str, model: str | None = None, turn_id: UUID | None = None
) -> Turn:
    """Also restarts a subagent. With `turn_id`, only if that is still the turn to resume."""
    if session := _watched(pk=session_id):
        return remote.resume(session, actor, model, turn_id)
    return lifecycle.resume(session_id, actor, model, turn_id)


def stop(session_id: UUID, actor: str) -> bool:
    """Returns whether anything was open."""
    if session := _watched(pk=session_id):
        return remote.stop(session, actor)
    return lifecycle.stop(session_id, actor)


def approve(part_id: UUID, actor: str, always: bool = False, prefix: str = "") -> Part:
    """With `always`, like calls are approved too, now and later."""
    if session := _watched(parts=part_id):
        return remote.approve(session, part_id, actor, always, prefix)
    return lifecycle.approve(part_id, actor, always, prefix)


def deny(part_id: UUID, actor: str, reason: str = "") -> Part:
    if session := _watched(parts=part_id):
        return remote.deny(session, part_id, actor, reason)
    return lifecycle.deny(part_id, actor, reason)


def _watched(**lookup: UUID) -> Session | None:
    return Session.objects.exclude(watch="").filter(**lookup).first()
