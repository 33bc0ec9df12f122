"""What `turnwatch run` says when its session has ended, and its exit status."""

from dataclasses import dataclass
from typing import Any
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


@dataclass
class Ending:
    exit_status: int
    sentences: str

    def report(self, screen: Screen) -> None:
        """Raises `CommandError`, with the exit status, unless all went well."""
        if self.exit_status:
            raise CommandError(harmless(self.sentences), returncode=self.exit_status)
        screen.remark(self.sentences)


DELETED = Ending(1, "The session was deleted.")


@one_moment()
def result_of(session_id: UUID) -> dict[str, Any] | None:
    session = timeline.sessions_for_reading().filter(pk=session_id).first()
    if session is None or session.current_turn is None:
        return None
    changes = reading.changes_of(session)
    fields = ("path", "status", "added", "removed")
    files = [{name: getattr(each.change, name) for name in fields} for each in changes.files]
    end = vars(SessionEnd.of(session, session.current_turn))
    return {**end, "files": files, "files_unknown": changes.unknown}


def print_json(result: dict[str, Any] | None) -> None:
    if result:
        print(msgspec.json.encode(result).decode())


def of(session_id: UUID) -> Ending:
    session = timeline.sessions_for_reading().filter(pk=session_id).first()
    if session is None or session.current_turn is None:
        return DELETED
    end = SessionEnd.of(session, session.current_turn)
    if end.status != TurnState.COMPLETED:
        cause = f" {end.error.message}" if end.error else ""
        return Ending(1, f"{end.status.capitalize()}.{cause}")
    drop = ", but a subagent dropped" if Attention.DROPPED_SUBAGENT in session.attention else ""
    # To a script, a check that was denied must not look like one that passed.
    has_failed = end.check and end.check_state in (CheckState.FAILED, None)
    sentences = " ".join([f"Completed{drop}.", *end.remarks])
    return Ending(CHECK_FAILED_STATUS if has_failed else 0, sentences)
