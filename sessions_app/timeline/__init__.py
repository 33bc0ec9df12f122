"""Turns stored rows into what a reader sees. Pages, live fragments and the API all share it."""

from sessions_app.timeline.preview import ResumePreview, resume_preview
from sessions_app.timeline.reading import Timeline, read, sessions_for_reading
from sessions_app.timeline.views import (
    AttemptView,
    ErrorView,
    NoteView,
    SessionView,
    TextView,
    ToolView,
    TurnView,
)

__all__ = [
    "AttemptView",
    "ErrorView",
    "NoteView",
    "ResumePreview",
    "SessionView",
    "TextView",
    "Timeline",
    "ToolView",
    "TurnView",
    "read",
    "resume_preview",
    "sessions_for_reading",
]
