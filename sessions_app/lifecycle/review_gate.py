"""A person's decision on a tree's work, and what it means for the turns that come after it."""

from dataclasses import dataclass, replace
from typing import Self
from uuid import UUID

from django.db.models import Count, Q

from sessions_app.lifecycle.change import Change, changing
from sessions_app.models import Session, Turn
from sessions_app.refusals import Conflict
from sessions_app.text import storable
from sessions_app.vocabulary import EventType, Isolation, Review

CHANGED = "The session has changed since you looked at it. Look again."


@dataclass(frozen=True)
class Kept:
    branch: str
    commit: str
    merged_into: str

    @classmethod
    def of(cls, root: Session) -> Self:
        return cls(root.kept_branch, root.kept_commit, root.merged_into)


def require_workspace(root: Session) -> None:
    if root.review == Review.DISCARDED:
        raise Conflict("This session's work was discarded. Fork it to go on from one of its steps.")


def admit_turn(change: Change) -> None:
    require_workspace(change.root)
    reopen(change)


def reopen(change: Change) -> None:
    """The files may change again, so work that was kept is up for review once more."""
    root = change.root
    if root.review == Review.KEPT:
        # An import that came without its clone has nothing more to keep.
        root.review = Review.OPEN if root.isolation == Isolation.BRANCH else ""
        change.emit(root, EventType.SESSION_UPDATED, review=root.review or None)


def turns_if_at_rest(root: Session) -> int:
    """How many turns the tree has. Refuses if any is open."""
    turns = Turn.objects.filter(session__root=root)
    counts = turns.aggregate(all=Count("pk"), open=Count("pk", filter=Q(ended_at=None)))
    if counts["open"]:
        raise Conflict("A turn is running or waiting in this session. Let it end, or stop it.")
    return int(counts["all"])


def record_keep(root_id: UUID, actor: str, kept: Kept, remarks: list[str], turns: int) -> None:
    """Once, however often it is called. `turns` is how many there were when Keep began."""
    kept = replace(kept, merged_into=storable(kept.merged_into))
    with changing(root_id, actor) as change:
        root = change.root
        if kept.commit == root.kept_commit and not kept.merged_into:
            kept = replace(kept, merged_into=root.merged_into)
        has_gone_on = Turn.objects.filter(session__root=root).count() != turns
        if Kept.of(root) == kept and (root.review != Review.OPEN or has_gone_on):
            return
        root.kept_branch, root.kept_commit = kept.branch, kept.commit
        root.merged_into = kept.merged_into
        _decide(change, Review.KEPT)
        change.emit(root, EventType.SESSION_KEPT, **vars(kept), remarks=remarks)
        if has_gone_on:
            reopen(change)


def record_discard(root_id: UUID, actor: str) -> None:
    with changing(root_id, actor) as change:
        turns_if_at_rest(change.root)
        _decide(change, Review.DISCARDED)
        change.emit(change.root, EventType.SESSION_DISCARDED)


def _decide(change: Change, review: Review) -> None:
    root = change.root
    root.review, root.reviewed_by, root.reviewed_at = review, change.actor, change.now
