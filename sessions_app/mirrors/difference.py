"""Works out which of a mirror's rows differ from its source, before any lock is taken."""

import operator
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from itertools import count, islice, takewhile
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
        return weight_of(self.verdict)


def weight_of(attempt: JudgedAttempt) -> int:
    sizes = (len(part.text) + len(part.output) + len(part.arguments) for part in attempt.parts)
    return 1 + sum(1 + size // CHARACTERS_PER_ROW for size in sizes)


@dataclass
class Written:
    """What the writer last stored of one session, so that it need look only at what follows."""

    turns: Sequence[JudgedTurn] = ()
    # The original's stamp at that time. Any other write changes it.
    stored_at: datetime | None = None


@dataclass
class Slice:
    """As much as one short transaction writes."""

    turns: list[TurnWrite] = field(default_factory=list)
    attempts: list[AttemptWrite] = field(default_factory=list)
    weight: int = 0


class Difference:
    """The rows to write, in slices, and those to delete."""

    def __init__(
        self,
        session_id: UUID,
        turns: list[JudgedTurn],
        before: Sequence[JudgedTurn] = (),
        is_new: bool = False,
    ) -> None:
        """What begins both `turns` and `before` is taken to be stored, and is not looked up."""
        self.session_id = session_id
        self.current_turn: UUID | None = None
        self.slices = [Slice()]
        # These must give up their places before anything is written.
        self.moved_turns: list[UUID] = []
        self.moved_attempts: list[UUID] = []

        self._same_turns, self._same_attempts = _shared_start(turns, before)
        self._first_position = 1 + sum(1 + len(t.attempts) for t in turns[: self._same_turns])
        self._turns: dict[UUID, dict[str, Any]] = {}
        self._attempts: dict[UUID, tuple[UUID, int, str | None]] = {}
        if not is_new:
            self._look_up()
        for write in self._writes(turns):
            self._add(write)
        # Whatever the source did not claim, it has taken back.
        self.gone_turns, self.gone_attempts = list(self._turns), list(self._attempts)

    @property
    def changes_turns(self) -> bool:
        return bool(self.gone_turns) or any(part.turns for part in self.slices)

    @property
    def adds_turns(self) -> bool:
        return any(write.was is None for part in self.slices for write in part.turns)

    @property
    def is_empty(self) -> bool:
        return not (self.slices[0].weight or self.gone_turns or self.gone_attempts)

    def _look_up(self) -> None:
        turns = Turn.objects.filter(session=self.session_id)
        for turn in turns.exclude(position__lt=self._first_position).values():
            self._turns[turn["id"]] = dict(turn)
        attempts = Attempt.objects.filter(
            session=self.session_id, position__gt=self._first_position + self._same_attempts
        )
        for pk, turn_id, position, carry in attempts.values_list("pk", "turn", "position", "carry"):
            self._attempts[pk] = turn_id, position, carry.get("digest")

    def _writes(self, turns: list[JudgedTurn]) -> Iterator[TurnWrite | AttemptWrite]:
        positions, previous, skipped = count(self._first_position), None, self._same_attempts
        if self._same_turns:
            previous = rows.row_id(self.session_id, "turn", turns[self._same_turns - 1].key)
        self.current_turn = previous
        for turn in turns[self._same_turns :]:
            pk = rows.row_id(self.session_id, "turn", turn.key)
            position = None if turn.state == TurnState.QUEUED else next(positions)
            resumes = previous if turn.trigger == Trigger.RESUME else None
            fields, was = rows.turn_fields(turn, position, resumes), self._turns.pop(pk, None)
            if was and (was["position"], was["resumes_id"]) != (position, resumes):
                self.moved_turns.append(pk)
            if was is None or any(was[name] != value for name, value in fields.items()):
                yield TurnWrite(pk, fields, was)
            for attempt, place in islice(
                zip(turn.attempts, positions, strict=False), skipped, None
            ):
                write = AttemptWrite(pk, place, attempt)
                if self._differs(write):
                    yield write
            previous, skipped = pk, 0
            self.current_turn = pk if position else self.current_turn

    def _differs(self, write: AttemptWrite) -> bool:
        if not self._attempts:
            return True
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


def _shared_start(turns: Sequence[JudgedTurn], before: Sequence[JudgedTurn]) -> tuple[int, int]:
    """How many settled turns are the same, and then how many attempts of the next turn."""
    settled = takewhile(lambda turn: turn.ended_at is not None, turns[:-1])
    whole = _count_same(settled, before)
    if whole >= min(len(turns), len(before)):
        return whole, 0
    turn, was = turns[whole], before[whole]
    is_placed = TurnState.QUEUED not in (turn.state, was.state)
    same = turn.key == was.key and is_placed
    return whole, _count_same(turn.attempts[:-1], was.attempts) if same else 0


def _count_same(these: Iterable[object], those: Iterable[object]) -> int:
    return len(list(takewhile(bool, map(operator.eq, these, those))))
