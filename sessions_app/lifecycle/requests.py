"""What a person says to a session that exists: a prompt or a note."""

from uuid import UUID

from sessions_app import search
from sessions_app.lifecycle import queueing, review_gate, validation
from sessions_app.lifecycle.change import Change, changing_session
from sessions_app.models import Note, Session, Turn
from sessions_app.vocabulary import EventType, Trigger


def submit_prompt(
    session_id: UUID, prompt: str, actor: str, model: str | None = None, variant: str | None = None
) -> Turn:
    """A model that it names becomes the session's, once no turn is open ahead of it."""
    prompt = validation.require_text(prompt)
    given = {"model": model or None, "variant": variant}
    choice = {name: value for name, value in given.items() if value is not None}
    with changing_session(session_id, actor) as (change, session):
        validation.require_native(session)
        has_queue = queueing.next_in_queue(session) is not None
        if has_queue:
            validation.require_room(queueing.queue_of(session), "prompts")
        current = change.current_turn(session)
        if choice and not (current and current.is_open):
            validation.switch_model(session, model, variant)
            queueing.restate_models(change, session)
        ahead = queueing.queue_of(session).only("model", "variant").last() if has_queue else None
        model, variant = validation.require_model(ahead or session, **choice)
        if not session.title:
            session.title = validation.title_from(prompt)
            search.index_title(session)
        fields = {"prompt": prompt, "model": model, "variant": variant, "model_choice": choice}
        turn = queueing.add_turn(change, session, Trigger.PROMPT, **fields)
        queueing.promote_next(change, session)
    return turn


def add_note(session_id: UUID, text: str, actor: str) -> Note:
    text = validation.require_text(text, "note")
    with changing_session(session_id, actor) as (change, session):
        validation.require_native(session)
        review_gate.require_workspace(change.root)
        require_room_for_note(session)
        return leave_note(change, session, text)


def require_room_for_note(session: Session) -> None:
    validation.require_room(session.notes.filter(attempt=None), "notes")


def leave_note(change: Change, session: Session, text: str) -> Note:
    note = Note.objects.create(session=session, text=text, created_by=change.actor)
    search.index_notes([note])
    change.emit(session, EventType.NOTE_ADDED, note_id=str(note.pk))
    return note
