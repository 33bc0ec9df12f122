"""Fork: a new session from just before a step, with the history and the files of that moment."""

import hashlib
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from uuid import UUID

from django.db import IntegrityError
from msgspec.structs import replace

from sessions_app import workspaces
from sessions_app.files import forking, reading, recording
from sessions_app.files.store import Store
from sessions_app.ids import new_id
from sessions_app.lifecycle import inheriting, validation
from sessions_app.models import Attempt, Session
from sessions_app.options import Options
from sessions_app.refusals import Conflict, Invalid, NotFound, Refused
from sessions_app.review import cloning, origin, starting
from sessions_app.review.repository import refusing
from sessions_app.review.source import Source
from sessions_app.review.starting import Start
from sessions_app.text import clip
from sessions_app.vocabulary import AttemptState, Isolation, Purpose, Review

_EXPLANATION = (
    "This session is a fork of an earlier one. Your workspace is now {workspace}, so do not use "
    "{earlier}. It has the files as they were at this point. Earlier commits of yours are "
    "uncommitted changes here, and ignored files that you had made are missing."
)
_ONLY_OF_ROOTS = ("copy", "setup", "check_command", "check_retries", "budget_usd")


@dataclass(frozen=True)
class ForkPreview:
    steps: int
    model: str
    own_branch: bool
    cannot_fork: str


def preview_fork(session_id: UUID, attempt_id: UUID) -> ForkPreview:
    step = _find(session_id, attempt_id)
    own_branch, cannot_fork = False, ""
    try:
        validation.require_native(step.session)
        inheriting.require_small(step)
        with refusing("It cannot be forked"):
            own_branch = _start_of(step)[1]
    except Refused as refusal:
        cannot_fork = str(refusal)
    replies = {"purpose": Purpose.REPLY, "state": AttemptState.COMPLETED}
    steps = inheriting.attempts_before(step).filter(**replies).count()
    return ForkPreview(steps, step.session.model, own_branch, cannot_fork)


def fork(
    session_id: UUID,
    attempt_id: UUID,
    actor: str,
    prompt: str | None = None,
    model: str | None = None,
    idempotency_key: str = "",
) -> Session:
    """Without a prompt, the model is asked that step again."""
    key = _digest("fork", actor, idempotency_key) if idempotency_key else ""
    digest = _digest(attempt_id, prompt, model) if key else ""
    if earlier := _made_before(key, digest):
        return earlier
    step = _find(session_id, attempt_id)
    validation.require_native(step.session)
    prompt = None if prompt is None else validation.require_text(prompt)
    inheriting.require_small(step)
    with refusing("It was not forked"):
        start, own_branch = _start_of(step)
        new = _session_after(step.session, model, own_branch)
        new.created_by, new.idempotency_key, new.request_digest = actor, key, digest
        mark = marks() / str(new.pk)
        try:
            mark.mkdir(parents=True)
            _hand_over(step.session.root, start, new)
            explanation = _EXPLANATION.format(
                workspace=new.workspace, earlier=step.session.workspace
            )
            inheriting.Inheritance(step, new).store(prompt, explanation)
        except (Refused, OSError, IntegrityError):
            clear(mark)
            if earlier := _made_before(key, digest):
                return earlier
            raise
        clear(mark)
    return new


def marks() -> Path:
    """A fork has an entry here from before its first file until its session is stored."""
    return origin.home() / "forking"


def clear(mark: Path) -> None:
    """Removes the mark, and the fork's files unless its session is stored."""
    pk = UUID(mark.name)
    if not Session.objects.filter(pk=pk).exists():
        Store(pk).remove()
        cloning.remove(pk)
    cloning.erase(mark)


def _find(session_id: UUID, attempt_id: UUID) -> Attempt:
    if not Session.objects.filter(pk=session_id).exists():
        raise NotFound("There is no such session.")
    attempts = Attempt.objects.select_related("session__root")
    if step := attempts.filter(pk=attempt_id, session=session_id).first():
        return step
    raise NotFound("This session has no such attempt.")


def _start_of(step: Attempt) -> tuple[Start, bool]:
    """And whether the fork gets a branch, as it does wherever there is a repository."""
    root, tree = step.session.root, reading.tree_before(step)
    is_isolated = root.isolation == Isolation.BRANCH
    if not tree and (given := starting.stored(root.pk)):
        return given, is_isolated
    if is_isolated:
        if began := origin.of(root.pk):
            began.checkouts[0].require_source()
        workspaces.require_workspace(root.repository)
        if not began:
            return Start(tree=tree), True
        return Start(began.checkouts[0].commit, began.base_branch, tree), True
    if root.repository:
        with suppress(Invalid):
            folder = workspaces.require_workspace(root.repository)
            cloning.workspace_for(root.pk, folder)
            source = Source.around(folder)
            under = "/".join(folder.relative_to(source.top).parts)
            then = starting.as_of(source, step.started_at if tree else None)
            return replace(then, tree=tree, under=under), True
    return Start(tree=tree), False


def _session_after(original: Session, model: str | None, own_branch: bool) -> Session:
    pk, root = new_id(), original.root
    model, variant = validation.require_model(original, model)
    place = {"isolation": Isolation.NONE.value, "workspace": str(workspaces.scratch_folder(pk))}
    if own_branch:
        place = {
            "isolation": Isolation.BRANCH.value,
            "workspace": str(cloning.workspace_for(pk, Path(root.repository))),
            "repository": root.repository,
            "review": Review.OPEN.value,
        }
    # A subagent's fork is a root, and needs what only roots have.
    of_the_tree = {name: getattr(root, name) for name in _ONLY_OF_ROOTS}
    chosen = {"model": model, "variant": variant, "after_id": None, **of_the_tree, **place}
    title = f"Fork of {original.title.removeprefix('Fork of ') or 'a session'}"
    return Session(
        id=pk,
        root_id=pk,
        forked_from=original,
        title=clip(title, validation.MAX_TITLE_CHARACTERS),
        **Options.of(original).columns(**chosen),
    )


def _hand_over(root: Session, start: Start, new: Session) -> None:
    if start.tree:
        start = replace(start, remark="It has the original's files as they were before the step.")
    elif root.isolation == Isolation.NONE:
        remark = "The original had changed no file, so this has its folder as it was when forked."
        start = replace(start, tree=recording.refresh(root), remark=remark)
    if start.tree:
        forking.hand_over(root, start.tree, new.pk)
    starting.save(new.pk, start)


def _made_before(key: str, digest: str) -> Session | None:
    if not key:
        return None
    earlier = Session.objects.exclude(idempotency_key="").filter(idempotency_key=key).first()
    if earlier and earlier.request_digest != digest:
        raise Conflict("This Idempotency-Key was already used for a different request.")
    return earlier


def _digest(*values: object) -> str:
    return hashlib.sha256(ascii(values).encode()).hexdigest()
