"""Creating a session, and changing its settings."""

import hashlib
from typing import Any
from uuid import UUID

import msgspec
from django.conf import settings
from django.db import IntegrityError, transaction

from sessions_app import catalog, options, profiles, search, workspaces
from sessions_app.ids import new_id
from sessions_app.lifecycle import briefing, delivery, queueing, validation
from sessions_app.lifecycle.approvals import release_permitted
from sessions_app.lifecycle.change import Change, changing_session
from sessions_app.models import Session
from sessions_app.options.together import require_consistent
from sessions_app.refusals import Conflict, Invalid
from sessions_app.review import cloning
from sessions_app.vocabulary import EventType, Isolation, Review, Trigger, TurnState

# Stored digests hold these even at their defaults.
_DIGESTED = ("approvals", "on_interrupt", "on_subagent_drop")


def create_session(
    *,
    model: str = "",
    actor: str,
    prompt: str | None = None,
    title: str = "",
    workspace: str = "",
    variant: str = "",
    idempotency_key: str = "",
    **others: Any,
) -> Session:
    """`others` are the other fields of `Options`. A `profile` fills in what is not given."""
    given = options.checked({"model": model, "workspace": workspace, "variant": variant, **others})
    key = _digest(actor, idempotency_key) if idempotency_key else ""
    digest = _request_digest(given, prompt, title) if key else ""
    # Version 1.0 digested the arguments as they were passed, with no defaults filled in.
    as_passed = _digest(model, prompt, title, workspace, variant, sorted(others.items()))
    if earlier := _created_before(key, digest, as_passed):
        return earlier

    chosen = options.resolve(given, profiles.options_of(given.get("profile", "")))
    _require_known_names(chosen)
    prompt = None if prompt is None else validation.require_text(prompt)
    session_id = new_id()
    session = Session(
        id=session_id,
        root_id=session_id,
        title=validation.require_title(title) or validation.title_from(prompt or ""),
        idempotency_key=key,
        request_digest=digest,
        created_by=actor,
        **chosen.columns(**_place(session_id, chosen)),
    )
    if chosen.isolation == Isolation.NONE:
        # For a clone, the worker does this once the clone is there.
        session.system_prompt, session.briefing = briefing.compose(session)
    try:
        _store(session, prompt, make_folder=not chosen.workspace)
    except IntegrityError:
        if earlier := _created_before(key, digest):
            return earlier
        raise
    return session


def update_session(
    session_id: UUID, actor: str, title: str | None = None, **policies: Any
) -> Session:
    """Policies reach the session's descendants; a budget covers the whole tree."""
    policies = options.checked_policies(policies)
    with changing_session(session_id, actor) as (change, session):
        if policies:
            validation.require_native(session)
        if title is not None:
            session.title = validation.require_title(title)
            search.index_title(session)
            change.emit(session, EventType.SESSION_UPDATED, title=session.title)
        covering = [name for name in policies if options.POLICIES[name].about.covers_tree]
        if covering:
            set_policies(change, change.root, {name: policies.pop(name) for name in covering})
        if policies:
            set_policies(change, session, policies)
    return session


def set_policies(change: Change, top: Session, policies: dict[str, Any]) -> None:
    for session in change.subtree(top):
        for name, value in policies.items():
            setattr(session, name, value)
        if session.allow and session.parent_id:
            session.allow = profiles.within_reach(session.allow, change.session(session.parent_id))
        change.emit(session, EventType.SESSION_UPDATED, **policies)
        if session.state == TurnState.WAITING:
            release_permitted(change, session)
            delivery.review_calls(change, session)


@transaction.atomic
def _store(session: Session, prompt: str | None, make_folder: bool) -> None:
    session.save(force_insert=True)
    change = Change(session, session.created_by)
    change.emit(session, EventType.SESSION_CREATED)
    search.index_title(session)
    if prompt:
        turn = queueing.add_turn(change, session, Trigger.PROMPT, prompt=prompt)
        queueing.promote(change, session, turn)
    change.finish()
    if make_folder:
        workspaces.scratch_folder(session.pk).mkdir(parents=True)


def _require_known_names(chosen: options.Options) -> None:
    if not chosen.model:
        raise Invalid("model is required, unless the profile names one.")
    catalog.require_provider(chosen.model, chosen.variant)
    for model in chosen.fallback_models:
        catalog.require_provider(model)
    require_consistent(chosen, settings.TURNWATCH.mcp)
    if chosen.after and not Session.objects.filter(pk=chosen.after).exists():
        raise Invalid(f"after names {chosen.after}, and there is no such session.")


def _place(session_id: UUID, chosen: options.Options) -> dict[str, str]:
    """The columns that follow from where the session works."""
    given = workspaces.require_workspace(chosen.workspace) if chosen.workspace else None
    if chosen.isolation == Isolation.NONE:
        folder = given or workspaces.scratch_folder(session_id)
        return {"repository": str(given or ""), "workspace": str(folder)}
    if given is None:
        raise Invalid('isolation = "branch" needs a workspace that is in a git repository.')
    cloning.require_cloneable(given)
    clone = cloning.workspace_for(session_id, given)
    return {"repository": str(given), "workspace": str(clone), "review": Review.OPEN.value}


def _request_digest(given: dict[str, Any], prompt: str | None, title: str) -> str:
    """It is stored, so a new option must change no digest. Nor must an edit of a profile."""
    if "profile" in given:
        return _digest(prompt, title, sorted(msgspec.to_builtins(given).items()))
    values, defaults = options.Options(**given).columns(), options.Options().columns()
    model, workspace, variant = (values.pop(name) for name in ("model", "workspace", "variant"))
    rest = [item for item in values.items() if item[0] in _DIGESTED or item not in defaults.items()]
    return _digest(model, prompt, title, workspace, variant, sorted(rest))


def _created_before(key: str, *digests: str) -> Session | None:
    if not key:
        return None
    # The exclusion repeats the unique index's condition, which SQLite needs in order to use it.
    earlier = Session.objects.exclude(idempotency_key="").filter(idempotency_key=key).first()
    if earlier and earlier.request_digest not in digests:
        raise Conflict("This Idempotency-Key was already used for a different request.")
    return earlier


def _digest(*values: object) -> str:
    return hashlib.sha256(ascii(values).encode()).hexdigest()
