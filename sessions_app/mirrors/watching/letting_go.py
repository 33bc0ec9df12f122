"""Settles a watched session that its source no longer has, from the stored rows alone."""

from uuid import UUID

from sessions_app.lifecycle.change import Change, changing_session
from sessions_app.lifecycle.parts import cut_parts, open_parts
from sessions_app.lifecycle.settling import error_fields
from sessions_app.mirrors import family
from sessions_app.models import Session, Turn
from sessions_app.values import Failure
from sessions_app.vocabulary import AttemptState, ErrorKind, EventType, NotRun, TurnState


def let_go(session_id: UUID) -> None:
    """It stays, as if it had been imported."""
    with changing_session(session_id) as (change, session):
        session.watch = ""
        change.emit(session, EventType.SESSION_UPDATED, watch="")
        for turn in session.turns.filter(ended_at=None).order_by("created_at"):
            _abort(change, session, change.track_turn(turn))
        family.add_up(change, session)


def _abort(change: Change, session: Session, turn: Turn) -> None:
    sentence = f"This was unfinished when it was last seen, and {session.source} has deleted it."
    error = error_fields(Failure(ErrorKind.UNFINISHED, sentence=sentence))
    released = {"waiting_for": "", "wake_at": None, "lease_expires_at": None}
    with change.ending_at(turn.progress_at):
        if turn.position is None:
            change.move(turn, TurnState.CANCELLED, position=session.last_seq + 1, **error)
            return
        cut_parts(change, open_parts(turn), NotRun.ABORTED, ErrorKind.UNFINISHED, {})
        for attempt in turn.attempts.filter(ended_at=None):
            change.move(attempt, AttemptState.ABORTED, **error)
        # Only a running turn can be aborted.
        turn.state = TurnState.RUNNING
        change.move(turn, TurnState.ABORTED, **released, **error)
