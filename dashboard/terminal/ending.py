"""What `turnwatch run` says when its session has ended, and its exit status."""

from uuid import UUID

import msgspec
from django.core.management.base import CommandError

from dashboard.terminal.screen import Screen, harmless
from sessions_app import timeline
from sessions_app.files import reading
from sessions_app.snapshot import one_moment
from sessions_app.timeline.session_end import SessionEnd
from sessions_app.vocabulary import Attention, CheckState, TurnState

CHECK_FAILED_STATUS = 3


@one_moment()
def print_json(session_id: UUID) -> None:
    session = timeline.sessions_for_reading().filter(pk=session_id).first()
    if session is None or session.current_turn is None:
        return
    changes = reading.changes_of(session)
    fields = ("path", "status", "added", "removed")
    files = [{name: getattr(each.change, name) for name in fields} for each in changes.files]
    end = vars(SessionEnd.of(session, session.current_turn))
    print(msgspec.json.encode({**end, "files": files, "files_unknown": changes.unknown}).decode())


def report(session_id: UUID, screen: Screen) -> None:
    """Raises `CommandError`, with the exit status, unless all went well."""
    session = timeline.sessions_for_reading().filter(pk=session_id).first()
    if session is None or session.current_turn is None:
        raise CommandError("The session was deleted.")
    end = SessionEnd.of(session, session.current_turn)
    if end.status != TurnState.COMPLETED:
        cause = f" {end.error.message}" if end.error else ""
        raise CommandError(harmless(f"{end.status.capitalize()}.{cause}"))
    drop = ", but a subagent dropped" if Attention.DROPPED_SUBAGENT in session.attention else ""
    sentences = " ".join([f"Completed{drop}.", *end.remarks])
    # To a script, a check that was denied must not look like one that passed.
    if end.check and end.check_state in (CheckState.FAILED, None):
        raise CommandError(sentences, returncode=CHECK_FAILED_STATUS)
    screen.remark(sentences)
