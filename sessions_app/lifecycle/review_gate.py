"""What a person's decision on a tree's work means for the turns that come after it."""

from sessions_app.lifecycle.change import Change
from sessions_app.models import Session
from sessions_app.refusals import Conflict
from sessions_app.vocabulary import EventType, Review


def require_workspace(root: Session) -> None:
    if root.review == Review.DISCARDED:
        raise Conflict("This session's work was discarded. Fork it to go on from one of its steps.")


def admit_turn(change: Change) -> None:
    """A turn may change the files again, so work that was kept is up for review once more."""
    require_workspace(change.root)
    if change.root.review == Review.KEPT:
        change.root.review = Review.OPEN
        change.emit(change.root, EventType.SESSION_UPDATED, review=Review.OPEN)
