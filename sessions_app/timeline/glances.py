"""Reads a session again and again for a live page, asking only for what its events say has moved.

Building a query costs far more than answering it. Most readings follow a plain step of a session
that has no subagent, note or queue, and need only its row, its new events and its newest attempts.
"""

from dataclasses import dataclass, field, replace
from uuid import UUID

from sessions_app.models import Attempt, Event, Part, Session
from sessions_app.timeline import reading
from sessions_app.timeline.activity import row_from
from sessions_app.timeline.marks import Outline, outline_of
from sessions_app.timeline.reading import Timeline
from sessions_app.timeline.reports import Reports
from sessions_app.timeline.tree import Tree, tree_of
from sessions_app.timeline.views import AttemptView, ToolView, TurnView, part_view
from sessions_app.vocabulary import EventType, ToolState

# These alter only the session's row, its current turn and its newest attempts.
_PLAIN = {
    *(EventType.TURN_QUEUED, EventType.TURN_RUNNING, EventType.TURN_WAITING),
    *(EventType.TURN_SETTLED, EventType.ATTEMPT_STARTED, EventType.ATTEMPT_SETTLED),
    *(EventType.PART_STARTED, EventType.TOOL_AWAITING_APPROVAL, EventType.TOOL_PENDING),
    *(EventType.TOOL_RUNNING, EventType.TOOL_SETTLED, EventType.FILES_CHANGED),
    *(EventType.SESSION_ATTENTION, EventType.SESSION_CHECKED),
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
        events = Event.objects.filter(session=session.pk)
        if self._last and not session.is_mirror:
            seen = self._last.tree.here.session.last_event_id
            news = list(events.filter(seq__gt=seen).values_list("type", "part_id"))
            late = {part_id for kind, part_id in news if part_id and kind in _LATE}
            if since >= self._since and _PLAIN.issuperset(kind for kind, _ in news):
                glance = _after_plain_steps(self._last, session, since)
        glance = glance or _afresh(session, since)
        self._last, self._since = glance, since

        if for_newcomers and glance.tree.root.files_changed is not None:
            late.update(
                events.filter(type=EventType.TOOL_REVERTED).values_list("part_id", flat=True)
            )
        late -= {p.id for turn in glance.stretch.turns for a in turn.attempts for p in a.parts}
        return replace(glance, altered=_calls(session, late) if late else [], reports=self._reports)


def _afresh(session: Session, since: int) -> Glance:
    tree, failed = tree_of(session), reading.failed_calls(session).count()
    stretch = reading.read(session, since=since, streamed=False, may_have_failures=failed > 0)
    return Glance(tree, stretch, outline_of(tree), failed)


def _after_plain_steps(last: Glance, session: Session, since: int) -> Glance | None:
    """None where that is not all there is to know."""
    turn = session.current_turn
    if turn is None or not _is_alone_in_one_turn(last, session):
        return None
    attempts, parts = reading.rows_since(session, since)
    if any(part.child_id or part.state == ToolState.FAILED for part in parts):
        return None
    [before] = last.stretch.turns
    turn.prompt = before.prompt or ""  # It never changes, and was left out of the row.
    views = [_view(attempt, parts, attempt is not attempts[-1]) for attempt in attempts]
    stretch = Timeline([TurnView.of(turn, False, None, views, before.failed_calls)], [], None)
    here = row_from(session, attempts, parts)
    outline = last.outline.with_newest(attempts, parts)
    return Glance(Tree([here], here, False, session), stretch, outline, last.failed_calls)


def _is_alone_in_one_turn(last: Glance, session: Session) -> bool:
    turns = last.stretch.turns
    return (
        len(last.tree.rows) == 1
        and [turn.id for turn in turns] == [session.current_turn_id]
        and not last.stretch.waiting_notes
        and not any(attempt.notes for attempt in turns[0].attempts)
    )


def _view(attempt: Attempt, parts: list[Part], followed: bool) -> AttemptView:
    own = [part_view(part, "") for part in parts if part.attempt_id == attempt.pk]
    return AttemptView.of(attempt, followed, False, [], own)


def _calls(session: Session, ids: set[UUID]) -> list[ToolView]:
    parts = Part.objects.filter(session=session.pk, pk__in=ids).select_related("attempt")
    views = (view for part in parts for view in _view(part.attempt, [part], False).parts)
    return [view for view in views if isinstance(view, ToolView)]
