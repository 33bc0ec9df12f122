"""Stores a fork: a new session that has copies of another's rows, up to one of its steps."""

from bisect import bisect_left
from collections import defaultdict
from typing import Any, TypeVar
from uuid import UUID

from django.db.models import QuerySet, Sum
from django.db.models.functions import Coalesce, Length
from msgspec.structs import replace

from sessions_app import search
from sessions_app.ids import new_id
from sessions_app.lifecycle import queueing
from sessions_app.lifecycle.change import Change, changing_session, facts_of
from sessions_app.lifecycle.settling import error_fields
from sessions_app.models import Attempt, Note, Part, Session, Turn
from sessions_app.models.base import Record
from sessions_app.models.part import OutputPiece
from sessions_app.refusals import TooLarge
from sessions_app.values import Failure
from sessions_app.vocabulary import ErrorKind, EventType, PartType, Purpose, Trigger, TurnState

MAX_PARTS = 20_000
MAX_BYTES = 256 * 1024**2
_LEFT_HERE = Failure(ErrorKind.CANCELLED, sentence="The fork leaves the original session here.")
_ROWS_PER_STATEMENT = 200

Row = TypeVar("Row", bound=Record)


def attempts_before(step: Attempt) -> QuerySet[Attempt]:
    """A fork prepares a workspace of its own, so those steps are not inherited."""
    earlier = Attempt.objects.filter(session=step.session_id, position__lt=step.position)
    return earlier.exclude(purpose__in=[Purpose.PREPARE, Purpose.SETUP])


def require_small(step: Attempt) -> None:
    parts = Part.objects.filter(attempt__in=attempts_before(step))
    texts = Length("text") + Length("arguments") + Length("output") + Length("diff")
    size = parts.aggregate(size=Coalesce(Sum(texts), 0))["size"]
    pieces = OutputPiece.objects.filter(part__in=parts)
    size += pieces.aggregate(size=Coalesce(Sum(Length("data")), 0))["size"]
    if size > MAX_BYTES or parts.count() > MAX_PARTS:
        raise TooLarge(
            f"The history before this step has over {MAX_PARTS:,} parts or {MAX_BYTES >> 20} MiB, "
            "which is too much to fork."
        )


class Inheritance:
    """The copies are made before any lock is taken. Their originals have settled."""

    def __init__(self, step: Attempt, fork: Session) -> None:
        self.step, self.fork = step, fork
        self._ids: dict[UUID | None, UUID] = {}
        turns = Turn.objects.filter(session=step.session_id, position__lt=step.position)
        self.turns = [self._turn(turn) for turn in turns.order_by("position")]
        attempts = attempts_before(step)
        self.attempts = {copy.pk: copy for copy in map(self._attempt, attempts)}
        parts = Part.objects.filter(attempt__in=attempts)
        self.parts = [self._part(part) for part in parts.order_by("index")]
        self.pieces = [
            OutputPiece(part_id=self._ids[piece.part_id], offset=piece.offset, data=piece.data)
            for piece in OutputPiece.objects.filter(part__in=parts)
        ]
        notes = Note.objects.filter(session=step.session_id, attempt__position__lte=step.position)
        # Those that the step itself carried are waiting again.
        self.notes = [self._copy(note, attempt_id=self._ids.get(note.attempt_id)) for note in notes]

    def store(self, prompt: str | None, explanation: str) -> None:
        """With the fork's first turn, which starts at once."""
        fork, actor = self.fork, self.fork.created_by
        with changing_session(self.step.session_id, actor) as (originals, original):
            originals.emit(original, EventType.SESSION_FORKED, self.step, fork_id=str(fork.pk))
            fork.save(force_insert=True)
            change = Change(fork, actor)
            change.emit(fork, EventType.SESSION_CREATED, forked_from=str(original.pk))
            self._tell_and_number(change)
            self.notes.append(Note(session=fork, text=explanation))
            Turn.objects.bulk_create(self.turns, _ROWS_PER_STATEMENT)
            Attempt.objects.bulk_create(self.attempts.values(), _ROWS_PER_STATEMENT)
            Part.objects.bulk_create(self.parts, _ROWS_PER_STATEMENT)
            OutputPiece.objects.bulk_create(self.pieces, _ROWS_PER_STATEMENT)
            Note.objects.bulk_create(self.notes, _ROWS_PER_STATEMENT)
            search.index_title(fork)
            search.index_rows([*self.turns, *self.parts, *self.notes])
            if prompt:
                turn = queueing.add_turn(change, fork, Trigger.PROMPT, prompt=prompt)
                queueing.promote(change, fork, turn)
            else:
                left = next(turn for turn in self.turns if turn.pk == self._ids[self.step.turn_id])
                queueing.resume_turn(change, fork, left)
            change.finish()

    def _copy(self, row: Row, **instead: Any) -> Row:
        fields = {field.attname: getattr(row, field.attname) for field in row._meta.concrete_fields}
        self._ids[row.pk] = new_id()
        return type(row)(**fields | {"id": self._ids[row.pk], "session_id": self.fork.pk} | instead)

    def _turn(self, turn: Turn) -> Turn:
        own = {"inherited": True, "resumes_id": self._ids.get(turn.resumes_id)}
        unlinked = {"call_id": None, "worker_id": None, "wake_at": None, **queueing.RELEASED}
        if turn.pk != self.step.turn_id:
            return self._copy(turn, **own, **unlinked)
        ending = {"state": TurnState.CANCELLED, "ended_at": self.step.started_at, "answered": False}
        calm = {"waiting_for": "", "stopped_by": "", "stop_requested": False, "dismissed_at": None}
        return self._copy(turn, **own, **unlinked, **ending, **calm, **error_fields(_LEFT_HERE))

    def _attempt(self, attempt: Attempt) -> Attempt:
        unbilled = {"usage": None, "cost_usd": None, "estimated_usd": None}
        # A signature covers the system prompt, which now names another workspace.
        turn_id = self._ids[attempt.turn_id]
        return self._copy(attempt, inherited=True, turn_id=turn_id, origin="", **unbilled)

    def _part(self, part: Part) -> Part:
        copy = self._copy(part, child_id=None, files_due=None)
        copy.attempt = self.attempts[self._ids[part.attempt_id]]
        files = part.call_files
        if files.reverted_by and not (
            files.reverted_at and files.reverted_at < self.step.started_at
        ):
            copy.files = replace(files, reverted_by="", reverted_at=None).as_json()
        return copy

    def _tell_and_number(self, change: Change) -> None:
        """Positions are numbers of events, so the copies get new ones, in the same order."""
        fork, parts = self.fork, defaultdict(list)
        rows: list[Turn | Attempt] = [*self.turns, *self.attempts.values()]
        rows.sort(key=lambda row: row.position or 0)
        old_positions = [row.position or 0 for row in rows]
        for part in self.parts:
            parts[part.attempt_id].append(part)
        for row in rows:
            row.position = fork.last_seq + 1
            if isinstance(row, Turn):
                change.emit(fork, EventType.TURN_CREATED, row, trigger=row.trigger, state=row.state)
                change.emit(fork, EventType.TURN_SETTLED, row, **facts_of(row))
            else:
                _tell_of(change, row, parts[row.pk])
        new_positions = [*(row.position for row in rows), fork.last_seq]
        for attempt in self.attempts.values():
            if attempt.summarizes_before is not None:
                place = bisect_left(old_positions, attempt.summarizes_before)
                attempt.summarizes_before = new_positions[place]


def _tell_of(change: Change, attempt: Attempt, parts: list[Part]) -> None:
    fork = change.root
    change.tell_of_start(attempt)
    change.emit(fork, EventType.ATTEMPT_SETTLED, attempt, **facts_of(attempt))
    for call in (part for part in parts if part.type == PartType.TOOL):
        if call.started_at:
            running = facts_of(call) | {"state": "running", "reason": None}
            change.emit(fork, EventType.TOOL_RUNNING, call, **running)
        change.emit(fork, EventType.TOOL_SETTLED, call, **facts_of(call))
