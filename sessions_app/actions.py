"""What people do to sessions. Pages, the API, the admin and commands all come through here.

Each takes the `actor` to record, and raises a `sessions_app.refusals.Refused` if it declines.
"""

from sessions_app.lifecycle import (
    add_note,
    approve,
    create_session,
    deny,
    dismiss,
    resume,
    stop,
    submit_prompt,
    update_session,
)

__all__ = [
    "add_note",
    "approve",
    "create_session",
    "deny",
    "dismiss",
    "resume",
    "stop",
    "submit_prompt",
    "update_session",
]
