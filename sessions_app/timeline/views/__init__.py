"""What a reader sees. These are also the API's shapes: add fields, never rename them."""

from sessions_app.timeline.views.errors import END_UNKNOWN, ErrorView
from sessions_app.timeline.views.parts import ChangeView, TextView, ToolView, part_view
from sessions_app.timeline.views.sessions import SessionView
from sessions_app.timeline.views.turns import AttemptView, NoteView, TurnView

__all__ = [
    "END_UNKNOWN",
    "AttemptView",
    "ChangeView",
    "ErrorView",
    "NoteView",
    "SessionView",
    "TextView",
    "ToolView",
    "TurnView",
    "part_view",
]
