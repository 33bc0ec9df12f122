"""The rows of a conversation, which a worker keeps for as long as it holds the turn.

A settled row never changes, and only the lease's holder adds attempts. So each step reads just
those since the last, and any other worker can read them all anew.
"""

from collections import defaultdict
from uuid import UUID

from sessions_app import sql
from sessions_app.models import Attempt, Part, Turn
from sessions_app.vocabulary import AttemptState, Finish, Purpose

_LANDMARKS = """WHERE session_id = %s AND (
    purpose = 'compaction' OR token_limit IS NOT NULL OR refused_option > '') ORDER BY position"""
_FROM_A_POSITION = "WHERE session_id = %s AND position >= %s ORDER BY position"
# Cut attempts are on record, and are never shown to a model.
_PARTS = """JOIN sessions_app_attempt AS attempt ON attempt.id = attempt_id
    WHERE attempt.session_id = %s AND attempt.position BETWEEN %s AND %s
    AND attempt.state = 'completed' ORDER BY attempt.position, "index" """


class Recall:
    def __init__(self, session_id: UUID) -> None:
        self._session_id = session_id
        # The last whole summary.
        self.compaction: Attempt | None = None
        # The whole session's failures that named a limit or refused an option.
        self.lessons: list[Attempt] = []
        # These three hold only what no summary stands in for.
        self.turns: dict[UUID, Turn] = {}
        self.attempts: list[Attempt] = []
        self.parts: dict[UUID, list[Part]] = defaultdict(list)
        self._next_position = 0

    @property
    def since(self) -> int:
        """The position before which a summary stands in for the rows."""
        return (self.compaction.summarizes_before or 0) if self.compaction else 0

    def catch_up(self) -> None:
        """Between two steps, when all that the turn has begun has settled."""
        if self._next_position:
            attempts = sql.fetch(Attempt, _FROM_A_POSITION, self._session_id, self._next_position)
            if not any(map(_is_summary, attempts)):
                self._add(attempts)
                self.lessons = [*self.lessons, *filter(_is_lesson, attempts)]
                return
        self.attempts, self.parts, self._next_position = [], defaultdict(list), 0
        landmarks = sql.fetch(Attempt, _LANDMARKS, self._session_id)
        self.compaction = next(filter(_is_summary, reversed(landmarks)), None)
        self.lessons = list(filter(_is_lesson, landmarks))
        turns = sql.fetch(Turn, _FROM_A_POSITION, self._session_id, self.since)
        self.turns = {turn.pk: turn for turn in turns}
        self._add(sql.fetch(Attempt, _FROM_A_POSITION, self._session_id, self.since))

    def _add(self, attempts: list[Attempt]) -> None:
        """Nothing is kept until all is read, since a read is tried again after an outage."""
        if not attempts:
            self._next_position = self._next_position or self.since + 1
            return
        first, last = attempts[0].position, attempts[-1].position
        unread = ("diff", "raw_arguments")
        for part in sql.fetch(Part, _PARTS, self._session_id, first, last, defer=unread):
            self.parts[part.attempt_id].append(part)
        self.attempts += attempts
        self._next_position = last + 1


def _is_summary(attempt: Attempt) -> bool:
    is_whole = attempt.state == AttemptState.COMPLETED and attempt.finish == Finish.STOP
    return is_whole and attempt.purpose == Purpose.COMPACTION


def _is_lesson(attempt: Attempt) -> bool:
    teaches = attempt.token_limit is not None or bool(attempt.refused_option)
    return teaches and attempt.state != AttemptState.COMPLETED
