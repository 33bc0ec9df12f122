"""Reads a session again and again for a live page, asking only for what its events say has moved.

Most readings follow a plain step of a session that has no subagent, and need only its row, its new
events and its newest attempts.
"""

from dataclasses import dataclass, field, replace
from uuid import UUID

from sessions_app import sql
from sessions_app.models import Attempt, Event, Part, Session
from sessions_app.timeline import reading
from sessions_app.timeline.activity import row_from
from sessions_app.timeline.marks import Outline, outline_of
from sessions_app.timeline.reading import Timeline
from sessions_app.timeline.reports import Reports
from sessions_app.timeline.tree import Tree, tree_of
from sessions_app.timeline.views import AttemptView, NoteView, ToolView, TurnView, part_view
from sessions_app.vocabulary import EventType, ToolState

# These alter only the session's row, its current turn, its notes and its newest attempts.
_PLAIN = {
    *(EventType.TURN_QUEUED, EventType.TURN_RUNNING, EventType.TURN_WAITING),
    *(EventType.TURN_SETTLED, EventType.ATTEMPT_STARTED, EventType.ATTEMPT_SETTLED),
    *(EventType.PART_STARTED, EventType.TOOL_AWAITING_APPROVAL, EventType.TOOL_PENDING),
    *(EventType.TOOL_RUNNING, EventType.TOOL_SETTLED, EventType.FILES_CHANGED),
    *(EventType.SESSION_ATTENTION, EventType.SESSION_CHECKED, EventType.NOTE_ADDED),
}
# These may alter a call long after it has settled.
_LATE = (EventType.FILES_CHANGED, EventType.TOOL_REVERTED)


@dataclass
class Glance:
    tree: Tree
    # Its open parts lack their text so far.
    stretch: Timeline
    outline: Outline
    failed_calls: int
    # Calls from before the stretch that have changed.
    altered: list[ToolView] = field(default_factory=list)
    reports: Reports = field(default_factory=Reports)


class Glances:
    """For one session. Call `take` inside `one_moment`."""

    def __init__(self) -> None:
        self._last: Glance | None = None
        self._since = 0
        self._reports = Reports()

    def take(self, session: Session, since: int, for_newcomers: bool = False) -> Glance:
        """Newcomers may have been away for long, and so get every call that was reverted."""
        glance, late = None, set()
        if self._last and not session.is_mirror:
            seen = self._last.tree.here.session.last_event_id
            newer = "WHERE session_id = %s AND seq > %s"
            news = sql.values(Event, ("type", "part_id"), newer, session.pk, seen)
            late = {part_id for kind, part_id in news if part_id and kind in _LATE}
            kinds = {kind for kind, _ in news}
            if since >= self._since and kinds <= _PLAIN:
                glance = _after_plain_steps(self._last, session, since, kinds)
        glance = glance or _afresh(session, since)
        self._last, self._since = glance, since

        if for_newcomers and glance.tree.root.files_changed is not None:
            reverts = Event.objects.filter(session=session.pk, type=EventType.TOOL_REVERTED)
            late.update(reverts.values_list("part_id", flat=True))
        late -= {p.id for turn in glance.stretch.turns for a in turn.attempts for p in a.parts}
        return replace(glance, altered=_calls(session, late) if late else [], reports=self._reports)


def _afresh(session: Session, since: int) -> Glance:
    tree, failed = tree_of(session), reading.failures_by_turn(session)
    stretch = reading.read(session, since=since, streamed=False, failed=failed)
    return Glance(tree, stretch, outline_of(tree), sum(failed.values()))


def _after_plain_steps(
    last: Glance, session: Session, since: int, kinds: set[str]
) -> Glance | None:
    """None where that is not all there is to know."""
    turn = session.current_turn
    if turn is None or not _is_alone_in_one_turn(last, session):
        return None
    before, *queue = last.stretch.turns
    if queue and EventType.TURN_SETTLED in kinds:
        return None  # They may be held now, or withdrawn.
    attempts, parts = reading.rows_since(session, since)
    if any(part.child_id or part.state == ToolState.FAILED for part in parts):
        return None
    had_notes = last.stretch.waiting_notes or any(attempt.notes for attempt in before.attempts)
    notes = (
        reading.notes_since(session, since) if had_notes or EventType.NOTE_ADDED in kinds else {}
    )
    turn.prompt = before.prompt or ""  # It never changes, and was left out of the row.
    views = [_view(a, parts, a is not attempts[-1], notes.get(a.pk, [])) for a in attempts]
    turns = [TurnView.of(turn, False, None, views, before.failed_calls), *queue]
    stretch = Timeline(turns, notes.get(None, []), None)
    here = row_from(session, attempts, parts)
    outline = last.outline.with_newest(attempts, parts)
    return Glance(Tree([here], here, False, session), stretch, outline, last.failed_calls)


def _is_alone_in_one_turn(last: Glance, session: Session) -> bool:
    begun = [turn.id for turn in last.stretch.turns if turn.position is not None]
    return len(last.tree.rows) == 1 and begun == [session.current_turn_id]


def _view(
    attempt: Attempt, parts: list[Part], followed: bool, notes: list[NoteView]
) -> AttemptView:
    own = [part_view(part, "") for part in parts if part.attempt_id == attempt.pk]
    return AttemptView.of(attempt, followed, False, notes, own)


def _calls(session: Session, ids: set[UUID]) -> list[ToolView]:
    parts = Part.objects.filter(session=session.pk, pk__in=ids).select_related("attempt")
    views = (view for part in parts for view in _view(part.attempt, [part], False, []).parts)
    return [view for view in views if isinstance(view, ToolView)]
