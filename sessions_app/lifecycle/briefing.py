"""Stores what a session's model is given: its system prompt, and instructions that come later."""

from pathlib import Path

from django.db.models import Q, Subquery
from django.db.models.functions import Coalesce

from sessions_app import sandbox, workspaces
from sessions_app.instructions import nested, prompt
from sessions_app.instructions.briefing import Briefing
from sessions_app.lifecycle.leases import Lease, holding
from sessions_app.models import Attempt, Note, Session
from sessions_app.vocabulary import AttemptState, EventType, Isolation, Purpose

AUTHOR = "the project"


def compose(session: Session) -> prompt.Prompt:
    """It reads the workspace, so an isolated session's clone must be there."""
    workspace = Path(session.workspace)
    return prompt.compose(
        workspace,
        workspaces.top_of(workspace),
        session.instructions,
        bounds=sandbox.briefing(session),
        is_clone=session.isolation == Isolation.BRANCH,
    )


def store(lease: Lease, system_prompt: str, briefing: Briefing | None) -> None:
    with holding(lease) as (change, turn):
        session = change.session(turn.session_id)
        session.system_prompt, session.briefing = system_prompt, briefing
        change.emit(session, EventType.SESSION_UPDATED)


def not_yet_given(session: Session, notes: dict[str, str]) -> list[str]:
    """A note that was compacted away is given again, since a summary does not keep rules whole."""
    compactions = Attempt.objects.filter(
        session=session, purpose=Purpose.COMPACTION, state=AttemptState.COMPLETED
    )
    cut = Coalesce(Subquery(compactions.order_by("-position").values("summarizes_before")[:1]), 0)
    current = Q(attempt=None) | Q(attempt__position__gt=cut)
    given = Note.objects.filter(current, session=session, created_by=AUTHOR)
    names = set(map(nested.name_in, given.values_list("text", flat=True)))
    names |= set((session.briefing or {}).get("files", []))
    return [text for name, text in notes.items() if name not in names]


def give(lease: Lease, texts: list[str]) -> None:
    """As notes, so that they follow the conversation and leave its cached start alone."""
    with holding(lease, even_if_stopped=True) as (change, turn):
        session = change.session(turn.session_id)
        for text in texts:
            note = Note.objects.create(session=session, text=text, created_by=AUTHOR)
            change.emit(session, EventType.NOTE_ADDED, note_id=str(note.pk))
