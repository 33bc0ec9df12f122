"""One transaction on one tree of sessions.

Locking the root serializes everything that happens in a tree, so two operators, or a child and
its parent, never race. Within a change each session and turn is loaded once.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import datetime
from typing import Any, NamedTuple
from uuid import UUID

from django.db import transaction
from django.utils import timezone

from sessions_app import sql, tasks, transitions
from sessions_app.doorbell import doorbell
from sessions_app.lifecycle.summaries import summarize
from sessions_app.models import Attempt, Event, Part, Session, Turn
from sessions_app.refusals import NotFound
from sessions_app.vocabulary import EventType, PartType, ToolState, TurnState

Row = Turn | Attempt | Part
_KINDS: dict[type, str] = {Turn: "turn", Attempt: "attempt", Part: "tool"}
_SETTLED = {
    "turn": EventType.TURN_SETTLED,
    "attempt": EventType.ATTEMPT_SETTLED,
    "tool": EventType.TOOL_SETTLED,
}
# For each open state that a row can move to.
_MOVED: dict[tuple[str, str], EventType] = {
    ("turn", TurnState.QUEUED): EventType.TURN_QUEUED,
    ("turn", TurnState.RUNNING): EventType.TURN_RUNNING,
    ("turn", TurnState.WAITING): EventType.TURN_WAITING,
    ("tool", ToolState.PENDING): EventType.TOOL_PENDING,
    ("tool", ToolState.AWAITING_APPROVAL): EventType.TOOL_AWAITING_APPROVAL,
    ("tool", ToolState.AWAITING_ANSWER): EventType.TOOL_AWAITING_ANSWER,
    ("tool", ToolState.RUNNING): EventType.TOOL_RUNNING,
}
_SESSION_FIELDS = [field.attname for field in Session._meta.concrete_fields]
_shared: ContextVar["Change | None"] = ContextVar("shared change", default=None)
_is_all_or_nothing = ContextVar("all or nothing", default=False)


class _NewEvent(NamedTuple):
    session_id: UUID
    seq: int
    type: str
    turn_id: UUID | None
    attempt_id: UUID | None
    part_id: UUID | None
    data: dict[str, Any]
    actor: str
    created_at: datetime


class Change:
    def __init__(self, root: Session, actor: str = "") -> None:
        self.root = root
        self.actor = actor
        self.now = timezone.now()
        self._last_alive: datetime | None = None
        self._sessions: dict[UUID, Session] = {}
        self._as_loaded: dict[UUID, dict[str, Any]] = {}
        self._turns: dict[UUID, Turn] = {}
        self._events: list[_NewEvent] = []
        self._to_ring: list[tuple[UUID, float]] = []
        self.track(root)

    @property
    def changed_anything(self) -> bool:
        return bool(self._events)

    def track(self, session: Session) -> Session:
        """Whatever is then assigned to the returned session is saved when the change ends."""
        if session.pk not in self._sessions:
            self._sessions[session.pk] = session
            self._as_loaded[session.pk] = dict(session.__dict__)
        return self._sessions[session.pk]

    def track_turn(self, turn: Turn) -> Turn:
        return self._turns.setdefault(turn.pk, turn)

    def session(self, session_id: UUID) -> Session:
        return self._sessions.get(session_id) or self.track(sql.get(Session, session_id))

    def turn(self, turn_id: UUID) -> Turn:
        return self._turns.get(turn_id) or self.track_turn(sql.get(Turn, turn_id))

    def current_turn(self, session: Session) -> Turn | None:
        return self.turn(session.current_turn_id) if session.current_turn_id else None

    def lineage(self, session: Session) -> Iterator[Session]:
        """The session, then each of its ancestors."""
        yield session
        while session.parent_id:
            session = self.session(session.parent_id)
            yield session

    def subtree(self, top: Session) -> list[Session]:
        """The session and its descendants, parents first."""
        found = {top.pk: top}
        for session in Session.objects.filter(root=self.root, depth__gt=top.depth).order_by(
            "depth", "pk"
        ):
            if session.parent_id in found:
                found[session.pk] = self.track(session)
        return list(found.values())

    def emit(self, session: Session, type: str, about: Row | None = None, **data: Any) -> None:
        session.last_seq += 1
        turn_id = attempt_id = part_id = None
        match about:
            case Turn():
                turn_id = about.pk
            case Attempt():
                turn_id, attempt_id = about.turn_id, about.pk
            case Part():
                turn_id, attempt_id, part_id = about.attempt.turn_id, about.attempt_id, about.pk
        ids = turn_id, attempt_id, part_id
        self._events.append(
            _NewEvent(session.pk, session.last_seq, type, *ids, data, self.actor, self.now)
        )

    def tell_of_start(self, attempt: Attempt) -> None:
        facts = {name: getattr(attempt, name) for name in ("step", "number", "model", "purpose")}
        facts["fallback_for"] = attempt.fallback_for or None
        self.emit(self.session(attempt.session_id), EventType.ATTEMPT_STARTED, attempt, **facts)

    def move(self, row: Row, state: str, **fields: Any) -> None:
        """The one place where a state changes."""
        kind = _KINDS[type(row)]
        transitions.check(kind, row.state, state)
        if transitions.is_settled(kind, state):
            fields["ended_at"] = self.end_of(row)
        self.update(row, state=str(state), **fields)
        self.emit(self.session(row.session_id), event_for(kind, state), row, **facts_of(row))

    def move_calls(self, calls: Sequence[Part], state: str, **fields: Any) -> None:
        """As `move`, in a few statements however many calls there are."""
        if transitions.is_settled("tool", state):
            fields["ended_at"] = max(map(self.end_of, calls), default=self.now)
        event = event_for("tool", state)
        fields["state"] = str(state)
        for call in calls:
            transitions.check("tool", call.state, state)
            vars(call).update(fields)
            self.emit(self.session(call.session_id), event, call, **facts_of(call))
        sql.update(Part, [call.pk for call in calls], **fields)

    def end_of(self, row: Row) -> datetime:
        """The end time for a row that settles in this change."""
        if self._last_alive is None:
            return self.now
        began = row.started_at if isinstance(row, Attempt) else row.started_at or row.created_at
        # A row that began after the last heartbeat was a sign of life too, so what holds it, and
        # settles after it, ends no earlier.
        self._last_alive = min(self.now, max(self._last_alive, began))
        return self._last_alive

    @contextmanager
    def ending_at(self, last_alive: datetime | None) -> Iterator[None]:
        """For work that is found dead: the time until it was found is not its duration."""
        self._last_alive = last_alive
        try:
            yield
        finally:
            self._last_alive = None

    def update(self, row: Row, **fields: Any) -> None:
        for name, value in fields.items():
            setattr(row, name, value)
        sql.save(row, fields)

    @contextmanager
    def shared(self) -> Iterator[None]:
        """Lifecycle functions that are called inside join this change, and start none of their own.

        That spares their queries. An exception from any of them must end the whole change.
        """
        token = _shared.set(self)
        try:
            yield
        finally:
            _shared.reset(token)

    def ring(self, turn: Turn, delay: float = 0) -> None:
        """Ask for a worker to take the turn, once this change is committed."""
        self._to_ring.append((turn.pk, delay))

    def finish(self) -> None:
        told_of = [self._sessions[pk] for pk in {event.session_id for event in self._events}]
        touched = {s.pk: s for session in told_of for s in self.lineage(session)}
        parents = {session.parent_id for session in touched.values()}
        for depth in sorted({session.depth for session in touched.values()}, reverse=True):
            # A level at a time, since a session's summary is read from its children's rows.
            level = [session for session in touched.values() if session.depth == depth]
            for session in level:
                summarize(self, session, ask_children=session.pk in parents)
                session.revision += 1
                session.updated_at = self.now
            self._save(level)
        self._save([self._sessions[pk] for pk in self._sessions.keys() - touched.keys()])
        sql.insert_values(Event, _NewEvent._fields, self._events)
        seqs = {event.session_id: event.seq for event in self._events}
        if seqs:
            transaction.on_commit(lambda: self._announce(seqs, list(touched)))

    def _save(self, sessions: list[Session]) -> None:
        """Sessions that changed alike, as under a Stop, share a statement."""
        alike: dict[str, tuple[dict[str, Any], list[UUID]]] = {}
        for session in sessions:
            loaded, now = self._as_loaded[session.pk], vars(session)
            if changed := {
                name: now[name] for name in _SESSION_FIELDS if now[name] != loaded[name]
            }:
                alike.setdefault(repr(changed), (changed, []))[1].append(session.pk)
        for changed, ids in alike.values():
            sql.update(Session, ids, **changed)

    def _announce(self, seqs: dict[UUID, int], touched: list[UUID]) -> None:
        for turn_id, delay in self._to_ring:
            tasks.enqueue(turn_id, delay)
        doorbell().ring(seqs, touched)


@contextmanager
def changing(root_id: UUID, actor: str = "") -> Iterator[Change]:
    root_id = sql.as_id(Session, root_id)
    if (joined := _shared.get()) and joined.root.pk == root_id:
        yield joined
        return
    with transaction.atomic(savepoint=not _is_all_or_nothing.get()):
        if not (roots := sql.fetch(Session, f"WHERE id = %s {sql.locking()}", root_id)):
            raise NotFound("There is no such session.")
        change = Change(roots[0], actor)
        yield change
        change.finish()


@contextmanager
def all_or_nothing() -> Iterator[None]:
    """For a caller that takes everything back on any exception. Its changes need no savepoints."""
    token = _is_all_or_nothing.set(True)
    try:
        yield
    finally:
        _is_all_or_nothing.reset(token)


@contextmanager
def changing_session(session_id: UUID, actor: str = "") -> Iterator[tuple[Change, Session]]:
    found = sql.values(Session, ("root_id",), "WHERE id = %s", sql.as_id(Session, session_id))
    if not found:
        raise NotFound("There is no such session.")
    with changing(found[0][0], actor) as change:
        yield change, change.session(session_id)


@contextmanager
def changing_call(part_id: UUID, actor: str) -> Iterator[tuple[Change, Part]]:
    calls = Part.objects.filter(pk=part_id, type=PartType.TOOL)
    root_id = calls.values_list("session__root_id", flat=True).first()
    if root_id is None:
        raise NotFound("There is no such tool call.")
    with changing(root_id, actor) as change:
        yield change, calls.select_related("attempt").get()


def event_for(kind: str, state: str) -> EventType:
    """What tells of a move to this state."""
    return _SETTLED[kind] if transitions.is_settled(kind, state) else _MOVED[kind, state]


def facts_of(row: Row) -> dict[str, Any]:
    if isinstance(row, Part):
        return {"state": row.state, "name": row.name, "reason": row.reason or None}
    error = {"kind": row.error_kind, "message": row.error_message} if row.error_kind else None
    if isinstance(row, Attempt):
        return {
            "state": row.state,
            "error": error,
            "finish": row.finish or None,
            "usage": row.usage,
        }
    return {"state": row.state, "error": error, "waiting_for": row.waiting_for or None}
