"""What a feed reads from the database."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple
from uuid import UUID

from django.db.models import Q

from sessions_app.models import Chunk, Event, Part, Session, Turn
from sessions_app.vocabulary import EventType, PartType, ToolState

EVENTS_PER_READ = 500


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
    return Session.objects.filter(pk=session_id).values_list("last_seq", flat=True).first()


def news_between(session_id: str, after: int, until: int) -> News:
    """Events in order, with each settled attempt's whole text ahead of its last event."""
    numbered = Event.objects.filter(session_id=session_id, seq__gt=after, seq__lte=until)
    events = list(numbered.order_by("seq"))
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


def pulses(session_ids: Collection[str]) -> dict[str, Pulse]:
    lapsed: dict[UUID, set[UUID]] = defaultdict(set)
    for root_id, pk in Turn.objects.unresponsive().values_list("session__root", "pk"):
        lapsed[root_id].add(pk)
    rows = Session.objects.filter(pk__in=session_ids).values_list(
        "pk", "root", "last_seq", "current_turn__progress_at", "root__revision"
    )
    return {
        str(pk): Pulse(seq, progress_at, revision, frozenset(lapsed[root_id]))
        for pk, root_id, seq, progress_at, revision in rows
    }


def _texts_of(attempts: list[UUID | None]) -> dict[UUID | None, list[Delta]]:
    parts = Part.objects.filter(attempt__in=attempts).exclude(type=PartType.TOOL).order_by("index")
    texts: dict[UUID | None, list[Delta]] = defaultdict(list)
    for attempt_id, pk, text in parts.values_list("attempt", "pk", "text"):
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
