"""What a feed reads from the database."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import NamedTuple
from uuid import UUID

from django.conf import settings
from django.db.models import Q

from sessions_app import sql
from sessions_app.models import Chunk, Event, Part, Session, Turn
from sessions_app.transitions import OPEN_TURN
from sessions_app.vocabulary import EventType, PartType, ToolState

EVENTS_PER_READ = 500

_PULSES = """
    SELECT s.id, s.root_id, s.last_seq, turn.progress_at, root.revision
    FROM sessions_app_session AS s
    JOIN sessions_app_session AS root ON root.id = s.root_id
    LEFT JOIN sessions_app_turn AS turn ON turn.id = s.current_turn_id
    WHERE s.id"""


class Delta(NamedTuple):
    """More of a part's text, or of a running tool's output. The offset is in code points."""

    part_id: str
    offset: int
    text: str


News = list[Event | Delta]


@dataclass
class Reading:
    news: News
    # The parts that can still grow, each with the pieces stored since the last reading.
    growing: dict[str, list[Delta]]
    has_more: bool


class Pulse(NamedTuple):
    """Enough about a session to tell whether a ring was missed or a lease has run out."""

    seq: int
    progress_at: datetime | None
    tree_revision: int
    lapsed_in_tree: frozenset[UUID]


def last_seq(session_id: str) -> int | None:
    found = sql.values(Session, ("last_seq",), "WHERE id = %s", sql.as_id(Session, session_id))
    return found[0][0] if found else None


def news_between(session_id: str, after: int, until: int) -> News:
    """Events in order, with each settled attempt's whole text ahead of its last event."""
    numbered = "WHERE session_id = %s AND seq > %s AND seq <= %s ORDER BY seq"
    events = sql.fetch(Event, numbered, sql.as_id(Session, session_id), after, until)
    settled = [event.attempt_id for event in events if event.type == EventType.ATTEMPT_SETTLED]
    texts = _texts_of(settled) if settled else {}
    news: News = []
    for event in events:
        if event.type == EventType.ATTEMPT_SETTLED:
            news += texts.get(event.attempt_id, ())
        news.append(event)
    return news


def catch_up(session_id: str, after: int, read_up_to: Mapping[str, int] | None) -> Reading:
    """With `read_up_to`, stored text too. It is read first, so that none precedes its start."""
    growing = {} if read_up_to is None else _growing_parts(session_id, read_up_to)
    news = news_between(session_id, after, after + EVENTS_PER_READ)
    has_more = sum(isinstance(item, Event) for item in news) == EVENTS_PER_READ
    return Reading(news, {} if has_more else growing, has_more)


def pulses(session_ids: Collection[str], is_at_rest: bool = False) -> dict[str, Pulse]:
    """At rest no turn has a lease, so none is looked for."""
    if not session_ids:
        return {}
    as_id = partial(sql.as_id, Session)
    lapsed: dict[UUID, set[UUID]] = defaultdict(set)
    if not is_at_rest:
        for root_id, pk in Turn.objects.unresponsive().values_list("session__root_id", "pk"):
            lapsed[root_id].add(pk)
    found = sql.rows(f"{_PULSES} {sql.one_of(session_ids)}", *map(as_id, session_ids))
    return {
        str(as_id(pk)): Pulse(seq, progress_at, revision, frozenset(lapsed[as_id(root_id)]))
        for pk, root_id, seq, progress_at, revision in found
    }


def mark_of_rest() -> object | None:
    """Stays the same while nothing happens. None while a lease or a wait could run out unheard."""
    timed = "lease_expires_at IS NOT NULL OR wake_at IS NOT NULL"
    statement = f"""SELECT
        EXISTS (SELECT 1 FROM sessions_app_turn WHERE state {sql.one_of(OPEN_TURN)} AND ({timed})),
        max(id), sum(id)
        FROM (SELECT id FROM sessions_app_event ORDER BY id DESC LIMIT 200) AS latest"""
    # On PostgreSQL an event can be committed after one with a higher id, and then the sum moves.
    [(has_timers, *events)] = sql.rows(statement, *OPEN_TURN)
    return None if has_timers else (events, settings.TURNWATCH)


def _texts_of(attempts: list[UUID | None]) -> dict[UUID | None, list[Delta]]:
    clause = f'WHERE attempt_id {sql.one_of(attempts)} AND type <> %s ORDER BY "index"'
    parts = sql.values(Part, ("attempt_id", "id", "text"), clause, *attempts, PartType.TOOL)
    texts: dict[UUID | None, list[Delta]] = defaultdict(list)
    for attempt_id, pk, text in parts:
        texts[attempt_id].append(Delta(str(pk), 0, text))
    return texts


def _growing_parts(session_id: str, read_up_to: Mapping[str, int]) -> dict[str, list[Delta]]:
    parts = Part.objects.filter(
        ~Q(type=PartType.TOOL) | Q(state=ToolState.RUNNING), session_id=session_id, ended_at=None
    )
    # Only a mirror's open part has text in its own row.
    growing = {
        str(pk): [Delta(str(pk), 0, text or output)] if text or output else []
        for pk, text, output in parts.values_list("pk", "text", "output")
    }
    unread = Q()
    for part_id in growing:
        unread |= Q(part=part_id, offset__gte=read_up_to.get(part_id, 0))
    chunks = Chunk.objects.filter(unread).order_by("offset") if growing else Chunk.objects.none()
    for pk, offset, text in chunks.values_list("part", "offset", "text"):
        growing[str(pk)].append(Delta(str(pk), offset, text))
    return growing
