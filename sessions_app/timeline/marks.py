"""Attempts and tool calls as small marks: the strip in a list, and the waterfall's bars."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import pairwise
from typing import Any, Self
from uuid import UUID

from sessions_app import sql
from sessions_app.models import Attempt, Part, Turn
from sessions_app.timeline.activity import Look, Row
from sessions_app.timeline.tree import Tree
from sessions_app.timeline.views import END_UNKNOWN
from sessions_app.vocabulary import OWN_PURPOSES, AttemptState, PartType, ToolState

STRIP_MARKS = 16
STRIP_EVENTS = 100
MAX_LANES = 12
MAX_ATTEMPTS = 60
MAX_BARS = 200
# A stretch in which nothing starts or ends is drawn no longer than this many typical ones, or a
# night spent waiting for approval would leave no room for the work.
LONGEST_STRETCH = 25
OPEN_BAR_SHARE = 0.06

_SPAN = ("id", "state", "started_at", "ended_at")
_ATTEMPT_COLUMNS = (
    *(*_SPAN, "session_id", "turn_id", "position", "step", "number"),
    *("purpose", "error_kind", "model", "context_tokens"),
)
_CALL_COLUMNS = (*_SPAN, "attempt_id", "name", "child_id", "created_at", "reason")
_OPEN_TOOL_LOOKS: dict[str, Look] = {
    ToolState.PENDING: Look.QUEUED,
    ToolState.AWAITING_APPROVAL: Look.APPROVAL,
    ToolState.AWAITING_ANSWER: Look.APPROVAL,
}


@dataclass
class Mark:
    kind: str
    id: UUID
    # Of its attempt.
    position: int
    look: Look
    label: str
    start: datetime
    end: datetime | None
    # It was found dead, and its end is the last time that it was known to be alive.
    ran_longer: bool = False


@dataclass
class Bar:
    mark: Mark
    # In percent of the lane.
    left: float
    width: float


@dataclass
class Waterfall:
    lanes: list[tuple[Row, list[Bar]]]
    started_at: datetime
    # None while a bar is still growing.
    ended_at: datetime | None
    is_partial: bool
    is_to_scale: bool
    ran_longer: bool = False


@dataclass
class Outline:
    """The few columns that marks are drawn from."""

    # Oldest first.
    attempts: list[dict[str, Any]]
    # By attempt.
    calls: dict[UUID, list[dict[str, Any]]]

    @classmethod
    def of(cls, sessions: Sequence[Row], only_recent: bool = False) -> Self:
        """Their last `MAX_ATTEMPTS` in all, or those within each one's last `STRIP_EVENTS`."""
        if not (ids := [row.session.id for row in sessions]):
            return cls([], {})
        order = "ORDER BY started_at DESC, position DESC"
        if only_recent:
            # Joined, so that each session's index is entered at its own position.
            clause = f"""JOIN sessions_app_session AS s ON s.id = session_id
                WHERE s.id {sql.one_of(ids)} AND position > s.last_seq - %s {order}"""
        else:
            clause = f"WHERE session_id {sql.one_of(ids)} {order} LIMIT %s"
        bound = STRIP_EVENTS if only_recent else MAX_ATTEMPTS
        found = _named(Attempt, _ATTEMPT_COLUMNS, clause, *ids, bound)[::-1]
        if not found:
            return cls([], {})
        turns = {attempt["turn_id"] for attempt in found}
        resuming = sql.values(
            Turn, ("resumes_id", "id"), f"WHERE resumes_id {sql.one_of(turns)}", *turns
        )
        resumed_by = dict(resuming)
        for attempt in found:
            attempt["turn__resumed_by"] = resumed_by.get(attempt["turn_id"])
        clause = f'WHERE type = %s AND attempt_id {sql.one_of(found)} ORDER BY "index"'
        calls = _named(Part, _CALL_COLUMNS, clause, PartType.TOOL, *(a["id"] for a in found))
        return cls(found, _by_attempt(calls))

    def with_newest(self, attempts: list[Attempt], parts: list[Part]) -> "Outline":
        """Given the last attempts of a turn that nothing has resumed, and all their parts."""
        fresh = [_columns(a, _ATTEMPT_COLUMNS) | {"turn__resumed_by": None} for a in attempts]
        by_id = {attempt["id"]: attempt for attempt in (*self.attempts, *fresh)}
        kept = list(by_id.values())[-MAX_ATTEMPTS:]
        fresh_calls = (_columns(p, _CALL_COLUMNS) for p in parts if p.type == PartType.TOOL)
        calls = self.calls | _by_attempt(fresh_calls)
        return Outline(kept, {attempt["id"]: calls.get(attempt["id"], []) for attempt in kept})


def _named(model: type[Attempt | Part], names: sql.Names, *query: Any) -> list[dict[str, Any]]:
    return [dict(zip(names, row, strict=True)) for row in sql.values(model, names, *query)]


def _columns(row: Attempt | Part, names: Sequence[str]) -> dict[str, Any]:
    return {name: getattr(row, name) for name in names}


def _by_attempt(calls: Iterable[Any]) -> dict[UUID, list[dict[str, Any]]]:
    found = defaultdict(list)
    for call in calls:
        found[call["attempt_id"]].append(call)
    return found


def strips(sessions: Sequence[Row]) -> dict[UUID, list[Mark]]:
    found = _marks(sessions, Outline.of(sessions, only_recent=True))
    return {session_id: marks[-STRIP_MARKS:] for session_id, marks in found.items()}


def outline_of(tree: Tree) -> Outline:
    return Outline.of(_lanes(tree))


def _lanes(tree: Tree) -> list[Row]:
    newest = sorted(tree.below, key=lambda row: row.session.updated_at)[-(MAX_LANES - 1) :]
    return [tree.here, *(row for row in tree.below if any(row is kept for kept in newest))]


def waterfall(tree: Tree, outline: Outline | None = None) -> Waterfall | None:
    """The newest work of a session and of its descendants."""
    shown, outline = _lanes(tree), outline or outline_of(tree)
    found = _marks(shown, outline)
    marks = sorted((m for lane in found.values() for m in lane), key=lambda mark: mark.start)
    if not marks:
        return None
    is_partial = (
        len(tree.below) >= MAX_LANES
        or len(marks) > MAX_BARS
        or len(outline.attempts) == MAX_ATTEMPTS
    )
    kept = {mark.id for mark in marks[-MAX_BARS:]}
    places, is_to_scale = _time_axis(marks[-MAX_BARS:])
    lanes = [
        (row, [_bar(mark, places) for mark in found.get(row.session.id, ()) if mark.id in kept])
        for row in shown
    ]
    end = max(places) if all(mark.end for mark in marks) else None
    ran_longer = any(mark.ran_longer and mark.end == end for mark in marks)
    return Waterfall(lanes, min(places), end, is_partial, is_to_scale, ran_longer)


def _time_axis(marks: list[Mark]) -> tuple[dict[datetime, float], bool]:
    moments = sorted({moment for mark in marks for moment in (mark.start, mark.end) if moment})
    gaps = [(later - earlier).total_seconds() for earlier, later in pairwise(moments)]
    spans = sorted((m.end - m.start).total_seconds() for m in marks if m.end and m.end > m.start)
    longest = max(spans[len(spans) // 2] if spans else 0, 1) * LONGEST_STRETCH
    has_open = any(mark.end is None for mark in marks)
    scale = (1 - OPEN_BAR_SHARE * has_open) * 100 / (sum(min(gap, longest) for gap in gaps) or 1)
    places, place = {moments[0]: 0.0}, 0.0
    for moment, gap in zip(moments[1:], gaps, strict=True):
        places[moment] = place = place + min(gap, longest) * scale
    return places, all(gap <= longest for gap in gaps)


def _bar(mark: Mark, places: dict[datetime, float]) -> Bar:
    width = max((places[mark.end] if mark.end else 100) - places[mark.start], 0.6)
    return Bar(mark, round(min(places[mark.start], 100 - width), 2), round(width, 2))


def _marks(sessions: Sequence[Row], outline: Outline) -> dict[UUID, list[Mark]]:
    by_id = {row.session.id: row for row in sessions}
    last_in_turn = {attempt["turn_id"]: attempt["id"] for attempt in outline.attempts}
    marks: dict[UUID, list[Mark]] = defaultdict(list)
    for attempt in outline.attempts:
        row, position = by_id[attempt["session_id"]], attempt["position"]
        followed = attempt["turn__resumed_by"] or last_in_turn[attempt["turn_id"]] != attempt["id"]
        look = _attempt_look(attempt["state"], bool(followed), row)
        label = f"Step {attempt['step']}, attempt {attempt['number']}: {attempt['state']}"
        times = attempt["started_at"], attempt["ended_at"]
        mark = Mark("attempt", attempt["id"], position, look, label, *times)
        mark.ran_longer = attempt["error_kind"] in END_UNKNOWN
        if attempt["purpose"] not in OWN_PURPOSES:
            marks[row.session.id].append(mark)
        for call in outline.calls.get(attempt["id"], ()):
            look = _call_look(call["state"], row, by_id.get(call["child_id"]))
            label = f"{call['name']}: {call['state'].replace('_', ' ')}"
            start = call["started_at"] or call["ended_at"] or times[1] or call["created_at"]
            mark = Mark("part", call["id"], position, look, label, start, call["ended_at"])
            mark.ran_longer = call["reason"] in END_UNKNOWN
            marks[row.session.id].append(mark)
    return marks


def _attempt_look(state: str, followed: bool, row: Row) -> Look:
    if state == AttemptState.COMPLETED:
        return Look.REPLIED
    if state == AttemptState.STREAMING:
        return row.activity.look
    if followed:
        return Look.SUPERSEDED
    return Look.RETRY if state == AttemptState.FAILED and row.is_open else Look(state)


def _call_look(state: str, row: Row, child: Row | None) -> Look:
    if state == ToolState.RUNNING:
        return row.activity.look
    if state == ToolState.DROPPED and child and not child.session.dropped:
        return Look.SUPERSEDED
    return _OPEN_TOOL_LOOKS.get(state) or Look(state)
