"""Writes one slice of a mirror's turns, attempts and parts, with the events that tell of it."""

from collections.abc import Iterator
from typing import TypeVar
from uuid import UUID

from sessions_app import search
from sessions_app.lifecycle.change import Change, facts_of
from sessions_app.mirrors import rows
from sessions_app.mirrors.difference import AttemptWrite, Difference, Slice, TurnWrite
from sessions_app.mirrors.inserts import Inserts
from sessions_app.models import Attempt, Chunk, Part, Session, Turn
from sessions_app.models.process import lease_length
from sessions_app.vocabulary import EventType, PartType, ToolState, TurnState

Row = TypeVar("Row", Turn, Attempt, Part)

# What people and the sweeper did here, which the source knows nothing of.
_LOCAL = {"id", "dismissed_at", "stopped_by", "created_by", "answered_by", "stalled", "stalled_at"}
_NO_PART = Part()
_WORDED = ("prompt", "model", "error_message")
# By the open state that a row has entered.
_TURN_EVENTS: dict[str, EventType] = {
    TurnState.QUEUED: EventType.TURN_QUEUED,
    TurnState.RUNNING: EventType.TURN_RUNNING,
    TurnState.WAITING: EventType.TURN_WAITING,
}
_CALL_EVENTS: dict[str, EventType] = {
    ToolState.PENDING: EventType.TOOL_PENDING,
    ToolState.AWAITING_APPROVAL: EventType.TOOL_AWAITING_APPROVAL,
    ToolState.RUNNING: EventType.TOOL_RUNNING,
}


def clear_the_way(change: Change, session: Session, plan: Difference) -> None:
    Turn.objects.filter(pk__in=plan.moved_turns).update(position=None, resumes=None)
    for model, ids in (
        (Attempt, plan.gone_attempts + plan.moved_attempts),
        (Turn, plan.gone_turns),
    ):
        for start in range(0, len(ids), 500):
            model.objects.filter(pk__in=ids[start : start + 500]).delete()
    if session.current_turn_id in plan.gone_turns:
        session.current_turn_id = None
    if plan.gone_attempts or plan.gone_turns or plan.moved_attempts:
        change.emit(session, EventType.SESSION_REWRITTEN)


class SliceWriter:
    """Builds its rows at once, so that the transaction has only to store them."""

    def __init__(self, session_id: UUID, work: Slice) -> None:
        self._session_id = session_id
        self._turn_writes = {write.id: write for write in work.turns}
        self._attempts: dict[UUID, list[Attempt]] = {write.id: [] for write in work.turns}
        self._parts: dict[UUID, list[Part]] = {}
        for write in work.attempts:
            self._build(write)

    def _build(self, write: AttemptWrite) -> None:
        attempt = rows.attempt_row(self._session_id, write.turn_id, write.verdict, write.position)
        self._attempts.setdefault(write.turn_id, []).append(attempt)
        parts = rows.distinct_parts(write.verdict)
        self._parts[attempt.pk] = [rows.part_row(attempt, *each) for each in enumerate(parts)]

    def write(self, change: Change, session: Session) -> None:
        attempts = [attempt for group in self._attempts.values() for attempt in group]
        parts = [part for group in self._parts.values() for part in group]
        self._old_attempts = dict(
            Attempt.objects.filter(pk__in=self._parts).values_list("pk", "state")
        )
        self._old_parts = Part.objects.filter(attempt__in=self._old_attempts).in_bulk()
        self._keep_what_was_seen(parts)
        places = {part.pk: part.index for part in parts}
        displaced = [pk for pk, old in self._old_parts.items() if places.get(pk) != old.index]
        if displaced:
            Part.objects.filter(pk__in=displaced).delete()

        turns = {pk: self._turn(change, write) for pk, write in self._turn_writes.items()}
        _upsert(Turn, list(turns.values()))
        if resting := [t.pk for t in turns.values() if self._stops_stalling(t)]:
            Turn.objects.filter(pk__in=resting).update(stalled=False)
        _upsert(Attempt, attempts)
        _upsert(Part, parts)
        for turn_id, group in self._attempts.items():
            self._tell_of_turn(change, session, turns.get(turn_id), group)
        if session.watch:
            Turn.objects.filter(pk__in=self._attempts, ended_at=None).update(progress_at=change.now)
        search.index_rows(self._to_index(turns, parts))

    def _turn(self, change: Change, write: TurnWrite) -> Turn:
        turn = Turn(id=write.id, session_id=self._session_id, **write.fields)
        if turn.is_open and turn.position:
            turn.lease_expires_at, turn.progress_at = change.now + lease_length(), change.now
        return turn

    def _stops_stalling(self, turn: Turn) -> bool:
        """The sweeper clears the flag only of a turn that runs."""
        was = self._turn_writes[turn.pk].was
        return bool(was and was["stalled"]) and turn.state != TurnState.RUNNING

    def _keep_what_was_seen(self, parts: list[Part]) -> None:
        """A source may store text that was cut off as empty, though the watcher saw it stream."""
        for part in (part for part in parts if part.pk in self._old_parts):
            old = self._old_parts[part.pk]
            part.text = part.text or old.text
            if part.ended_at and not old.ended_at and part.type != PartType.TOOL:
                chunks = Chunk.objects.filter(part=part).order_by("offset")
                part.text = part.text or "".join(chunks.values_list("text", flat=True))
                chunks.delete()
            part.child_id = old.child_id

    def _tell_of_turn(
        self, change: Change, session: Session, turn: Turn | None, attempts: list[Attempt]
    ) -> None:
        was = self._turn_writes[turn.pk].was if turn else None
        if turn and was is None:
            change.emit(
                session, EventType.TURN_CREATED, turn, trigger=turn.trigger, state=turn.state
            )
        for attempt in attempts:
            self._tell_of_attempt(change, session, attempt)
        if turn:
            same = was and (was["state"], was["waiting_for"]) == (turn.state, turn.waiting_for)
            moved = _TURN_EVENTS[turn.state] if turn.is_open else EventType.TURN_SETTLED
            change.emit(session, EventType.TURN_UPDATED if same else moved, turn, **facts_of(turn))

    def _tell_of_attempt(self, change: Change, session: Session, attempt: Attempt) -> None:
        old_state = self._old_attempts.get(attempt.pk)
        if old_state is None and not session.watch:
            # Nobody follows an import as it happens, and these events would outnumber its rows.
            change.emit(session, EventType.ATTEMPT_SETTLED, attempt, **facts_of(attempt))
            return
        if old_state is None:
            facts = {
                name: getattr(attempt, name) for name in ("step", "number", "model", "purpose")
            }
            change.emit(session, EventType.ATTEMPT_STARTED, attempt, **facts)
        for part in self._parts[attempt.pk]:
            old = self._old_parts.get(part.pk)
            if old is None:
                change.emit(
                    session,
                    EventType.PART_STARTED,
                    part,
                    part_type=part.type,
                    name=part.name or None,
                )
            if part.state != (old.state if old else "") and (
                old or part.state != ToolState.PENDING
            ):
                moved = EventType.TOOL_SETTLED if part.ended_at else _CALL_EVENTS[part.state]
                change.emit(session, moved, part, **facts_of(part))
        if attempt.ended_at and attempt.state != old_state:
            change.emit(session, EventType.ATTEMPT_SETTLED, attempt, **facts_of(attempt))
        elif old_state:
            change.emit(session, EventType.ATTEMPT_UPDATED, attempt, **facts_of(attempt))

    def _to_index(self, turns: dict[UUID, Turn], parts: list[Part]) -> Iterator[Turn | Part]:
        """Those with words that are new. A call's output counts only once it has settled."""
        for write in self._turn_writes.values():
            if write.was is None or any(write.was[name] != write.fields[name] for name in _WORDED):
                yield turns[write.id]
        for part in parts:
            old = self._old_parts.get(part.pk, _NO_PART)
            has_new_output = part.ended_at and (not old.ended_at or part.output != old.output)
            if (part.text, part.arguments) != (old.text, old.arguments) or has_new_output:
                yield part


def _upsert(model: type[Row], new: list[Row]) -> None:
    Inserts(model, [vars(row) for row in new]).run(or_update_all_but=_LOCAL)
