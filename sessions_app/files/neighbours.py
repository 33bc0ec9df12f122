"""Which calls could have changed a folder. Every command asks, so this is plain SQL."""

import json
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple
from uuid import UUID

from django.conf import settings
from django.utils import timezone

from sessions_app import sql, tools
from sessions_app.models import Session
from sessions_app.models.process import lease_length
from sessions_app.text import clip
from sessions_app.vocabulary import Effect, TurnState

_MOST_READ = 200
_UNTITLED = str(Session(title=""))
# Those of `Part.objects.changing()`.
_CALLS = f"""
    FROM sessions_app_part part JOIN sessions_app_session session ON session.id = part.session_id
    WHERE part.type = 'tool' AND part.started_at IS NOT NULL
    AND part.effect IN ('', '{Effect.CHANGES}')"""
_TURNS = """
    SELECT turn.session_id
    FROM sessions_app_turn turn JOIN sessions_app_session near ON near.id = turn.session_id"""
# A watched session that is out of contact may look busy for ever.
_BUSY = """turn.state IN ('running', 'waiting')
    AND (near.source = 'native' OR turn.lease_expires_at >= %s)"""
# Naming every state lets the index of states and end times be used.
_ENDED = f"turn.state {sql.one_of(list(TurnState))} AND turn.ended_at >= %s"
_ABORTED = f"turn.state = '{TurnState.ABORTED}' AND turn.ended_at >= %s"


class Call(NamedTuple):
    session_id: UUID
    title: str
    workspace: str
    name: str
    arguments: str

    @property
    def input(self) -> dict[str, Any] | None:
        return json.loads(self.arguments) if self.arguments else None

    @property
    def described(self) -> str:
        return clip(" ".join(f"{self.name}: {tools.subject(self.name, self.input)}".split()), 120)


def is_busy(root_id: UUID) -> bool:
    """Whether a call of this tree is running, or has yet to get its last snapshot."""
    # Asked apart, since each has an index of its own.
    asked = (
        f"SELECT 1 {_CALLS} AND session.root_id = %s AND {state} LIMIT 1"
        for state in ("part.ended_at IS NULL", "part.files_due")
    )
    return any(sql.rows(each, root_id) for each in asked)


def at_work(folder: Path, since: datetime | None = None, but: UUID | None = None) -> list[Call]:
    """The calls, of any session, that could change the folder now or at some time since."""
    # A session in the home folder is not at work in every clone that lies beneath it.
    above = () if folder.is_relative_to(Path(settings.WORKSPACES_DIR)) else folder.parents
    places, inside = [str(place) for place in (folder, *above)], f"{folder}/"
    near = f"(near.workspace {sql.one_of(places)} OR substr(near.workspace, 1, %s) = %s)"
    where: list[Any] = [*places, len(inside), inside]
    if but:
        near, where = f"{near} AND near.id <> %s", [*where, but]
    sessions, ends = f"{_TURNS} WHERE {near} AND {_BUSY}", [("busy", "IS NULL")]
    parameters = [*where, timezone.now()]
    lost = ""
    if since:
        # A lost worker's call ends on record at its last sign of life, and may have run on.
        unsure = since - lease_length()
        sessions += f" UNION {_TURNS} WHERE {near} AND {_ENDED}"
        lost = f", lost AS ({_TURNS} WHERE {near} AND {_ABORTED})"
        parameters += [*where, *map(str, TurnState), since, *where, unsure, since, unsure, since]
        ends += [("busy", ">= %s"), ("lost", "BETWEEN %s AND %s AND part.state = 'interrupted'")]
    # With OR in place of a union, SQLite would read all of each session's parts.
    calls = " UNION ALL ".join(
        f"""SELECT part.started_at, session.id, session.title, session.workspace, name, arguments
        {_CALLS} AND part.session_id IN (SELECT * FROM {among}) AND part.ended_at {end}"""
        for among, end in ends
    )
    found = sql.rows(
        f"WITH busy AS ({sessions}){lost} {calls} ORDER BY 1 LIMIT {_MOST_READ}", *parameters
    )
    return [
        Call(sql.as_id(Session, pk), title or _UNTITLED, *rest) for _, pk, title, *rest in found
    ]
