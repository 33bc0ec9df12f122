"""The tree that a session belongs to."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from uuid import UUID

from sessions_app.models import Session
from sessions_app.timeline.activity import Row, rows
from sessions_app.timeline.reading import sessions_where

MAX_SESSIONS = 200


@dataclass
class Tree:
    # Each parent is followed by its descendants.
    rows: list[Row]
    here: Row
    is_partial: bool
    # Its row counts every change in the tree, and holds the standing approvals.
    root: Session
    # Even among those that need a person, there were too many.
    lacks_some_in_need: bool = False

    @cached_property
    def below(self) -> list[Row]:
        inside = {self.here.session.id}
        for row in self.rows:
            if row.session.parent_id in inside:
                inside.add(row.session.id)
        return [row for row in self.rows if row.session.parent_id in inside]

    @property
    def above(self) -> list[Row]:
        """The ancestors, from the root down."""
        by_id = {row.session.id: row for row in self.rows}
        found, row = [], self.here
        while row.session.parent_id in by_id:
            row = by_id[row.session.parent_id]
            found.append(row)
        return found[::-1]


def tree_of(session: Session) -> Tree:
    """A very large tree keeps whatever needs a person, and then its newest and shallowest."""
    others = _relatives(session)
    here, *rest = rows([session, *others[:MAX_SESSIONS]])

    known = {row.session.id for row in (here, *rest)}
    children: dict[UUID | None, list[Row]] = defaultdict(list)
    for row in sorted((here, *rest), key=lambda row: (row.session.created_at, row.session.id)):
        children[row.session.parent_id if row.session.parent_id in known else None].append(row)

    ordered, pending = [], children[None][::-1]
    while pending:
        ordered.append(pending.pop())
        pending += children[ordered[-1].session.id][::-1]
    root = next((member for member in others if member.parent_id is None), session)
    is_partial = len(others) > MAX_SESSIONS
    return Tree(ordered, here, is_partial, root, is_partial and others[-1].needs_person)


def _relatives(session: Session) -> list[Session]:
    order = "ORDER BY needs_person DESC, depth, created_at DESC LIMIT %s"
    return sessions_where(
        f"root_id = %s AND id <> %s {order}", session.root_id, session.pk, MAX_SESSIONS + 1
    )
