"""The fragments of a session's page."""

from typing import Any
from uuid import UUID

from dashboard.access.roles import Role
from dashboard.pages import markup
from dashboard.pages.cards import Card, parts_of
from dashboard.pages.forms import variant_names
from dashboard.pages.fragments import Fragment, render, with_prose
from sessions_app import sql
from sessions_app.mirrors import servers
from sessions_app.mirrors.sources import Ability
from sessions_app.models import Attempt, Part, Session
from sessions_app.timeline import (
    AttemptView,
    TextView,
    Timeline,
    ToolView,
    TurnView,
    sessions_for_reading,
)
from sessions_app.timeline.activity import Row, rows
from sessions_app.timeline.banner import Banner, banner_of
from sessions_app.timeline.fullness import Fullness, fullness_of
from sessions_app.timeline.glances import Glance
from sessions_app.timeline.marks import outline_of, waterfall
from sessions_app.timeline.reports import Report, Reports
from sessions_app.timeline.tree import tree_of
from sessions_app.vocabulary import PartType, ToolState

ATTEMPTS_PER_PAGE = 40

# By call: a subagent's card, and all that it was drawn from.
ChildCards = dict[UUID, tuple[Row, Report, Fragment]]


class SessionPage:
    """Make it before reading the timeline, so that no fragment is newer than its slot."""

    def __init__(
        self,
        session: Session,
        role: Role | None,
        formats_later: bool = False,
        glance: Glance | None = None,
        child_cards: ChildCards | None = None,
    ) -> None:
        """With `formats_later`, fragments keep a place for Markdown, and `formatted` fills it.

        A caller who renders again and again passes the same `child_cards` each time.
        """
        self._child_cards = {} if child_cards is None else child_cards
        self.session, self.role = session, role
        self._unformatted: dict[str, str] | None = {} if formats_later else None
        self._outline = glance.outline if glance else None
        self._reports = glance.reports if glance else Reports()
        self.tree = glance.tree if glance else tree_of(session)
        self.banner = banner_of(session, self.tree, glance.failed_calls if glance else None)
        children = [row.session.id for row in self.tree.rows if row.session.parent_id == session.pk]
        self._child_of_call: dict[UUID, UUID] = {}
        if children:
            theirs = f"WHERE child_id {sql.one_of(children)}"
            self._child_of_call.update(sql.values(Part, ("id", "child_id"), theirs, *children))

    @property
    def verdict(self) -> Banner:
        """The released name of `banner`."""
        return self.banner

    def surroundings(self, timeline: Timeline) -> list[Fragment]:
        """All but the turns."""
        queue = [turn for turn in timeline.turns if turn.position is None]
        is_busy = any(row.is_open for row in (self.tree.here, *self.tree.below))
        can_stop = (bool(queue) or is_busy) and Ability.STOP in self.tree.here.abilities
        outline = self._outline or outline_of(self.tree)
        contexts: dict[str, dict[str, Any]] = {
            "waterfall": {"waterfall": waterfall(self.tree, outline)},
            "pending": {"queue": queue, "notes": timeline.waiting_notes},
            "controls": {"can_stop": can_stop, "variants": variant_names()},
            "side": {"grants": self.tree.root.grants},
        }
        header = self.header(context=fullness_of(self.session, outline))
        return [header, *(self._fragment(name, name, **more) for name, more in contexts.items())]

    def header(self, context: Fullness | None = None, on_changes: bool = False) -> Fragment:
        more = {"server": servers.status_of(self.session), "on_changes": on_changes}
        return self._fragment("banner", "verdict", "", context=context, **more)

    def cards(self, calls: list[ToolView]) -> list[Fragment]:
        """Of settled calls. They have no slot, so only a page that shows them takes them."""
        return [self._fragment("tool", f"part-{c.id}", call=c, card=Card(c)) for c in calls]

    def frame(self) -> Fragment:
        return self._fragment("turns", "turns")

    def earlier(self, timeline: Timeline) -> Fragment:
        return self._fragment("earlier", "earlier", before=timeline.earlier)

    def gap(self, first: Attempt, before: int | None) -> Fragment:
        """Stands for the attempts from `first` up to `before`. Without `before`, it is filled."""
        slot = f"attempts-{first.turn_id}"
        return self._fragment("gap", f"gap-{first.position}", slot, first=first, before=before)

    def turns(self, timeline: Timeline) -> list[Fragment]:
        """Each comes after the fragment that holds its slot."""
        return self._with_prose(self.unformatted_turns(timeline), texts_in(timeline))

    def formatted(self, html: str) -> str:
        """It reads nothing from the database, and may take seconds."""
        return with_prose(html, _formatted(self._unformatted or {}))

    def _with_prose(self, fragments: list[Fragment], texts: dict[str, str]) -> list[Fragment]:
        if self._unformatted is not None:
            self._unformatted |= texts
            return fragments
        prose = _formatted(texts)
        return [fragment.with_prose(prose) for fragment in fragments]

    def unformatted_turns(self, timeline: Timeline) -> list[Fragment]:
        """With only a place for each of `texts_in(timeline)`: see `Fragment.with_prose`."""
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

    def more_parts(self, turn: TurnView, attempt: AttemptView) -> str:
        """Those that the attempt's own fragment leaves out."""
        parts = parts_of(attempt).on_request
        cards = self._fragment("cards", "", turn=turn, parts=parts)
        return self._with_prose([cards], _texts(parts))[0].html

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
        reports = self._reports.of([known[pk] for pk in child_of_call.values() if pk in known])
        return [
            self._child_card(call, known[child], reports[child])
            for call, child in child_of_call.items()
            if child in known
        ]

    def _child_card(self, call: UUID, row: Row, report: Report) -> Fragment:
        drawn = self._child_cards.get(call)
        if drawn is None or drawn[:2] != (row, report):
            html = render("session/child.html", self.role, call_id=call, row=row, report=report)
            drawn = row, report, Fragment(f"child-{call}", html, f"slot-{call}")
            self._child_cards[call] = drawn
        return drawn[2]

    def _fragment(self, name: str, id: str, into: str = "", /, **context: Any) -> Fragment:
        here = self.tree.here
        context.update(here=here, session=here.session, tree=self.tree, banner=self.banner)
        return Fragment(id, render(f"session/{name}.html", self.role, **context), into)


def texts_in(*timelines: Timeline) -> dict[str, str]:
    """The Markdown that their cards show, by part."""
    return _texts([part for timeline in timelines for part in _parts(timeline.turns)])


def _formatted(texts: dict[str, str]) -> dict[str, str]:
    html = markup.markdown_of_each(list(texts.values()))
    return {part_id: html[text] for part_id, text in texts.items()}


def _texts(parts: list[TextView | ToolView]) -> dict[str, str]:
    return {
        str(part.id): part.text
        for part in parts
        if isinstance(part, TextView)
        and part.type != PartType.OTHER
        and 0 < len(part.text) <= markup.MAX_MARKDOWN_CHARACTERS
    }


def growing_parts(timeline: Timeline) -> dict[str, bool]:
    """The parts whose text comes as a stream, and whether each is Markdown."""
    return {
        str(part.id): isinstance(part, TextView)
        for part in _parts(timeline.turns)
        if (part.open if isinstance(part, TextView) else part.state == ToolState.RUNNING)
    }


def _parts(turns: list[TurnView]) -> list[TextView | ToolView]:
    return [part for turn in turns for attempt in turn.attempts for part in parts_of(attempt).shown]
