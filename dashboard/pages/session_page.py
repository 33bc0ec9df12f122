"""The fragments of a session's page."""

from typing import Any
from uuid import UUID

from dashboard.access.roles import Role
from dashboard.pages.forms import variant_names
from dashboard.pages.fragments import Fragment, render
from sessions_app.mirrors import servers
from sessions_app.models import Part, Session
from sessions_app.timeline import TextView, Timeline, ToolView, TurnView, sessions_for_reading
from sessions_app.timeline.activity import Row, rows
from sessions_app.timeline.marks import waterfall
from sessions_app.timeline.tree import tree_of
from sessions_app.timeline.verdict import verdict_on
from sessions_app.vocabulary import ToolState

ATTEMPTS_PER_PAGE = 40


class SessionPage:
    """Make it before reading the timeline, so that no fragment is newer than its slot."""

    def __init__(self, session: Session, role: Role | None) -> None:
        self.session, self.role = session, role
        self.tree = tree_of(session)
        self.verdict = verdict_on(session, self.tree)
        children = [row.session.id for row in self.tree.rows if row.session.parent_id == session.pk]
        self._child_of_call: dict[UUID, UUID] = {}
        if children:
            calls = Part.objects.filter(child__in=children)
            self._child_of_call.update(calls.values_list("pk", "child"))

    def surroundings(self, timeline: Timeline) -> list[Fragment]:
        """All but the turns."""
        queue = [turn for turn in timeline.turns if turn.position is None]
        is_busy = any(row.is_open for row in (self.tree.here, *self.tree.below))
        contexts: dict[str, dict[str, Any]] = {
            "verdict": {"server": servers.status_of(self.session)},
            "waterfall": {"waterfall": waterfall(self.tree)},
            "pending": {"queue": queue, "notes": timeline.waiting_notes},
            "controls": {"can_stop": bool(queue) or is_busy, "variants": variant_names()},
            "side": {"grants": self.tree.root.grants},
        }
        return [self._fragment(name, name, **context) for name, context in contexts.items()]

    def frame(self) -> Fragment:
        return self._fragment("turns", "turns")

    def earlier(self, timeline: Timeline) -> Fragment:
        return self._fragment("earlier", "earlier", before=timeline.earlier)

    def turns(self, timeline: Timeline) -> list[Fragment]:
        """Each comes after the fragment that holds its slot."""
        found = []
        for turn in timeline.turns:
            if turn.position is None:
                continue
            slot = f"attempts-{turn.id}"
            context = {"turn": turn, "last": turn.attempts[-1] if turn.attempts else None}
            found.append(self._fragment("turn", f"turn-{turn.id}", "turns", **context))
            found += [
                self._fragment("attempt", f"attempt-{a.id}", slot, turn=turn, attempt=a)
                for a in turn.attempts
            ]
        return found + self._children(timeline.turns)

    def _children(self, turns: list[TurnView]) -> list[Fragment]:
        """Apart from their cards, since a subagent goes on changing after its call has settled."""
        child_of_call = self._child_of_call | {
            part.id: part.child_id
            for part in _parts(turns)
            if isinstance(part, ToolView) and part.child_id
        }
        known: dict[UUID, Row] = {row.session.id: row for row in self.tree.rows}
        if unknown := set(child_of_call.values()) - set(known):
            beyond_the_tree = rows(sessions_for_reading().filter(pk__in=unknown))
            known.update((row.session.id, row) for row in beyond_the_tree)
        return [
            self._fragment("child", f"child-{call}", f"slot-{call}", call_id=call, row=known[child])
            for call, child in child_of_call.items()
            if child in known
        ]

    def _fragment(self, name: str, id: str, into: str = "", **context: Any) -> Fragment:
        here = self.tree.here
        context.update(here=here, session=here.session, tree=self.tree, verdict=self.verdict)
        return Fragment(id, render(f"session/{name}.html", self.role, **context), into)


def growing_parts(timeline: Timeline) -> dict[str, bool]:
    """The parts whose text comes as a stream, and whether each is Markdown."""
    return {
        str(part.id): isinstance(part, TextView)
        for part in _parts(timeline.turns)
        if (part.open if isinstance(part, TextView) else part.state == ToolState.RUNNING)
    }


def _parts(turns: list[TurnView]) -> list[TextView | ToolView]:
    return [part for turn in turns for attempt in turn.attempts for part in attempt.parts]
