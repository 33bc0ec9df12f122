"""Works out which of a mirror's rows differ from its source, before any lock is taken."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import count
from typing import Any
from uuid import UUID

from sessions_app.mirrors import rows
from sessions_app.mirrors.judged import JudgedAttempt, JudgedTurn
from sessions_app.models import Attempt, Turn
from sessions_app.vocabulary import Trigger, TurnState

ROWS_PER_SLICE = 500
CHARACTERS_PER_ROW = 4000


@dataclass
class TurnWrite:
    id: UUID
    fields: dict[str, Any]
    # The stored row's values, if there is one.
    was: dict[str, Any] | None

    @property
    def weight(self) -> int:
        return 1 + len(self.fields["prompt"]) // CHARACTERS_PER_ROW


@dataclass
class AttemptWrite:
    turn_id: UUID
    position: int
    verdict: JudgedAttempt

    @property
    def weight(self) -> int:
        sizes = (len(p.text) + len(p.output) + len(p.arguments) for p in self.verdict.parts)
        return 1 + sum(1 + size // CHARACTERS_PER_ROW for size in sizes)


@dataclass
class Slice:
    """As much as one short transaction writes."""

    turns: list[TurnWrite] = field(default_factory=list)
    attempts: list[AttemptWrite] = field(default_factory=list)
    weight: int = 0


class Difference:
    """The rows to write, in slices, and those to delete."""

    def __init__(self, session_id: UUID, turns: list[JudgedTurn]) -> None:
        self.session_id = session_id
        self.current_turn: UUID | None = None
        self.slices = [Slice()]
        # These must give up their places before anything is written.
        self.moved_turns: list[UUID] = []
        self.moved_attempts: list[UUID] = []

        stored = Turn.objects.filter(session=session_id).values()
        self._turns = {turn["id"]: dict(turn) for turn in stored}
        attempts = Attempt.objects.filter(session=session_id)
        self._attempts = {
            pk: (turn, position, carry.get("digest"))
            for pk, turn, position, carry in attempts.values_list("pk", "turn", "position", "carry")
        }
        for write in self._writes(turns):
            self._add(write)
        # Whatever the source did not claim, it has taken back.
        self.gone_turns, self.gone_attempts = list(self._turns), list(self._attempts)

    @property
    def changes_turns(self) -> bool:
        return bool(self.gone_turns) or any(part.turns for part in self.slices)

    @property
    def is_empty(self) -> bool:
        return not (self.slices[0].weight or self.gone_turns or self.gone_attempts)

    def _writes(self, turns: list[JudgedTurn]) -> Iterator[TurnWrite | AttemptWrite]:
        positions, previous = count(1), None
        for turn in turns:
            pk = rows.row_id(self.session_id, "turn", turn.key)
            position = None if turn.state == TurnState.QUEUED else next(positions)
            resumes = previous if turn.trigger == Trigger.RESUME else None
            fields, was = rows.turn_fields(turn, position, resumes), self._turns.pop(pk, None)
            if was and (was["position"], was["resumes_id"]) != (position, resumes):
                self.moved_turns.append(pk)
            if was is None or any(was[name] != value for name, value in fields.items()):
                yield TurnWrite(pk, fields, was)
            for attempt in turn.attempts:
                write = AttemptWrite(pk, next(positions), attempt)
                if self._differs(write):
                    yield write
            previous = pk
            self.current_turn = pk if position else self.current_turn

    def _differs(self, write: AttemptWrite) -> bool:
        pk = rows.row_id(self.session_id, "attempt", write.verdict.key)
        was = self._attempts.pop(pk, None)
        if was and was[:2] != (write.turn_id, write.position):
            self.moved_attempts.append(pk)
            return True
        return was is None or was[2] != rows.digest(write.verdict)

    def _add(self, write: TurnWrite | AttemptWrite) -> None:
        if self.slices[-1].weight >= ROWS_PER_SLICE:
            self.slices.append(Slice())
        last = self.slices[-1]
        last.weight += write.weight
        if isinstance(write, TurnWrite):
            last.turns.append(write)
        else:
            last.attempts.append(write)
