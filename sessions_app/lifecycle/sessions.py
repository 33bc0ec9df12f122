"""Creating a session, and changing its settings."""

import hashlib
from typing import Any
from uuid import UUID

from django.db import IntegrityError, transaction

from sessions_app import catalog, search, workspaces
from sessions_app.ids import new_id
from sessions_app.lifecycle import delivery, queueing, validation
from sessions_app.lifecycle.approvals import release_permitted
from sessions_app.lifecycle.change import Change, changing_session
from sessions_app.models import Session
from sessions_app.refusals import Conflict, Invalid
from sessions_app.vocabulary import Approvals, OnInterrupt, OnSubagentDrop, Trigger

_POLICIES = {
    "approvals": Approvals,
    "on_interrupt": OnInterrupt,
    "on_subagent_drop": OnSubagentDrop,
}


def create_session(
    *,
    model: str,
    actor: str,
    prompt: str | None = None,
    title: str = "",
    workspace: str = "",
    variant: str = "",
    idempotency_key: str = "",
    **policies: Any,
) -> Session:
    """`policies` are `approvals`, `on_interrupt`, `on_subagent_drop` and `budget_usd`."""
    key = _digest(actor, idempotency_key) if idempotency_key else ""
    digest = (
        _digest(model, prompt, title, workspace, variant, sorted(policies.items())) if key else ""
    )
    if earlier := _created_before(key, digest):
        return earlier

    catalog.require_provider(model, variant)
    prompt = None if prompt is None else validation.require_text(prompt)
    session_id = new_id()
    folder = (
        workspaces.require_workspace(workspace)
        if workspace
        else workspaces.scratch_folder(session_id)
    )
    session = Session(
        id=session_id,
        root_id=session_id,
        title=validation.require_title(title) or validation.title_from(prompt or ""),
        workspace=str(folder),
        system_prompt=workspaces.system_prompt(folder),
        model=model,
        variant=variant,
        idempotency_key=key,
        request_digest=digest,
        created_by=actor,
        **_checked(policies),
    )
    try:
        _store(session, prompt, make_folder=not workspace)
    except IntegrityError:
        if earlier := _created_before(key, digest):
            return earlier
        raise
    return session


def update_session(
    session_id: UUID, actor: str, title: str | None = None, **policies: Any
) -> Session:
    """Policies reach the session's descendants; a budget covers the whole tree."""
    policies = _checked(policies)
    with changing_session(session_id, actor) as (change, session):
        if policies:
            validation.require_native(session)
        if title is not None:
            session.title = validation.require_title(title)
            search.index_title(session)
            change.emit(session, "session.updated", title=session.title)
        if "budget_usd" in policies:
            _apply(change, change.root, {"budget_usd": policies.pop("budget_usd")})
        if policies:
            _apply(change, session, policies)
    return session


def _apply(change: Change, top: Session, policies: dict[str, Any]) -> None:
    for session in change.subtree(top):
        for name, value in policies.items():
            setattr(session, name, value)
        change.emit(session, "session.updated", **policies)
        release_permitted(change, session)
        delivery.review_calls(change, session)


@transaction.atomic
def _store(session: Session, prompt: str | None, make_folder: bool) -> None:
    session.save(force_insert=True)
    change = Change(session, session.created_by)
    change.emit(session, "session.created")
    search.index_title(session)
    if prompt:
        turn = queueing.add_turn(change, session, Trigger.PROMPT, prompt=prompt)
        queueing.promote(change, session, turn)
    change.finish()
    if make_folder:
        workspaces.scratch_folder(session.pk).mkdir(parents=True)


def _checked(policies: dict[str, Any]) -> dict[str, Any]:
    checked: dict[str, Any] = {}
    for name, value in policies.items():
        if name == "budget_usd":
            checked[name] = validation.require_budget(value)
        elif name in _POLICIES:
            checked[name] = validation.require_choice(name, value, _POLICIES[name])
        else:
            raise Invalid(f"A session has no setting named {name!r}.")
    return checked


def _created_before(key: str, digest: str) -> Session | None:
    if not key:
        return None
    # The exclusion repeats the unique index's condition, which SQLite needs in order to use it.
    earlier = Session.objects.exclude(idempotency_key="").filter(idempotency_key=key).first()
    if earlier and earlier.request_digest != digest:
        raise Conflict("This Idempotency-Key was already used for a different request.")
    return earlier


def _digest(*values: object) -> str:
    return hashlib.sha256(ascii(values).encode()).hexdigest()
