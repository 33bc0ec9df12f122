"""What a person asks of a session that exists: a prompt, a note, Resume and Dismiss."""

from uuid import UUID

from sessions_app import search
from sessions_app.lifecycle import delivery, queueing, validation
from sessions_app.lifecycle.change import Change, changing_session
from sessions_app.models import Note, Session, Turn
from sessions_app.refusals import Conflict
from sessions_app.vocabulary import Attention, Trigger


def submit_prompt(
    session_id: UUID, prompt: str, actor: str, model: str | None = None, variant: str | None = None
) -> Turn:
    prompt = validation.require_text(prompt)
    with changing_session(session_id, actor) as (change, session):
        validation.require_native(session)
        validation.switch_model(session, model, variant)
        if not session.title:
            session.title = validation.title_from(prompt)
            search.index_title(session)
        turn = queueing.add_turn(change, session, Trigger.PROMPT, prompt=prompt)
        queueing.promote_next(change, session)
    return turn


def add_note(session_id: UUID, text: str, actor: str) -> Note:
    text = validation.require_text(text, "note")
    with changing_session(session_id, actor) as (change, session):
        validation.require_native(session)
        note = Note.objects.create(session=session, text=text, created_by=actor)
        change.emit(session, "note.added", note_id=str(note.pk))
    return note


def resume(
    session_id: UUID, actor: str, model: str | None = None, turn_id: UUID | None = None
) -> Turn:
    """Also restarts a subagent. With `turn_id`, only if that is still the turn to resume."""
    with changing_session(session_id, actor) as (change, session):
        validation.require_native(session)
        cut = queueing.resumable_turn(session)
        if cut is None or turn_id not in (None, cut.pk):
            raise Conflict(
                "There is nothing to resume: it finished, is running, or was resumed already."
            )
        validation.switch_model(session, model, None)
        turn = queueing.resume_turn(change, session, cut)
        if session.parent_id:
            change.emit(
                change.session(session.parent_id), "subagent.restarted", child_id=str(session.pk)
            )
    return turn


def dismiss(session_id: UUID, actor: str) -> bool:
    """Take the session and its dropped descendants off the attention list, if any is on it."""
    with changing_session(session_id, actor) as (change, top):
        sessions = change.subtree(top)
        for session in sessions:
            if session is top or session.own_attention == Attention.DROPPED_SUBAGENT:
                _dismiss_one(change, session)
        if not top.is_mirror:
            for parent_id in {session.parent_id for session in sessions if session.parent_id}:
                delivery.review_calls(change, change.session(parent_id))
    return change.changed_anything


def _dismiss_one(change: Change, session: Session) -> None:
    turn = change.current_turn(session)
    if turn is None or session.own_attention == Attention.APPROVAL:
        return
    if turn.stalled:
        # `stalled_at` stays, so that the flag returns only after new progress has stopped again.
        change.update(turn, stalled=False)
    elif not turn.is_open and (session.own_attention or queueing.queue_of(session).exists()):
        change.update(turn, dismissed_at=change.now)
    else:
        return
    change.emit(session, "session.dismissed", turn)
    if not session.is_mirror:
        queueing.promote_next(change, session)
