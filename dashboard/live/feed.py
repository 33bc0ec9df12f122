"""One session's events and streaming text: in order, with no gap and no repeat.

A process has one feed per watched session, however many pages and event streams read it. Deltas
come from Redis, and wait if they are early. Events, and any text that Redis lost, come from the
database. A part's text never precedes its start, and never follows its end.
"""

import asyncio
import time
from collections import deque
from collections.abc import AsyncGenerator, Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any
from uuid import UUID

from dashboard.live import rings, stored
from dashboard.live.shared import Shared, read
from dashboard.live.stored import Delta, News, Pulse, Reading
from sessions_app.doorbell import session_group
from sessions_app.models import Event
from sessions_app.vocabulary import EventType, PartType

POLL_SECONDS = 0.5
# While no turn runs or is due, anywhere.
SLOWER_AT_REST = 3
QUIET_SECONDS = 15
# An early delta that is dropped is not lost: the worker stores it too.
MAX_EARLY_DELTAS = 2000
EARLY_SECONDS = 10


@dataclass
class _Text:
    pieces: list[str] = field(default_factory=list)
    length: int = 0
    # How far the database's copy has been read.
    stored: int = 0


def starts_text(event: Event) -> bool:
    """Whether deltas of the event's part may follow it."""
    if event.type == EventType.PART_STARTED:
        return bool(event.data["part_type"] != PartType.TOOL)
    return event.type == EventType.TOOL_RUNNING


class Feed:
    def __init__(self, session_id: str) -> None:
        self.session_id = session_id
        self.seq = 0
        self.is_gone = False
        self.ready = asyncio.Event()
        self.on_news: set[Callable[[News], None]] = set()
        self.on_pulse: set[Callable[[Pulse | None], None]] = set()
        self._texts: dict[str, _Text] = {}
        self._early: deque[tuple[float, Delta]] = deque(maxlen=MAX_EARLY_DELTAS)
        self._behind = asyncio.Event()
        self._lacks_text = True
        self._heard_text = False
        self._checked: Pulse | None = None

    def text_of(self, part_id: str) -> str:
        text = self._texts.get(part_id)
        return "".join(text.pieces) if text else ""

    def so_far(self) -> News:
        return [Delta(pk, 0, self.text_of(pk)) for pk, text in self._texts.items() if text.length]

    async def run(self) -> None:
        group = session_group(self.session_id)
        async with asyncio.TaskGroup() as tasks:
            # Subscribing is followed by a read, so nothing falls between the two.
            tasks.create_task(rings.listen(group, self._behind.set, self._heard))
            seq = await read(partial(stored.last_seq, self.session_id))
            self.seq, self.is_gone = seq or 0, seq is None
            while True:
                self._behind.clear()
                offsets = {pk: text.stored for pk, text in self._texts.items()}
                wanted, self._lacks_text = offsets if self._lacks_text else None, False
                self._apply(await read(partial(stored.catch_up, self.session_id, self.seq, wanted)))
                self.ready.set()
                await self._behind.wait()

    def check(self, pulse: Pulse | None) -> None:
        """Read the database if it holds what no ring told of, or what fills a gap."""
        has_gap = any(delta.part_id in self._texts for _, delta in self._early)
        unheard = bool(self._texts) and pulse != self._checked and not self._heard_text
        if has_gap or unheard:
            self._checked, self._lacks_text = pulse, True
        if pulse is None:
            self.is_gone = True
            self._tell([])
        elif pulse.seq > self.seq or self._lacks_text:
            self._behind.set()
        self._heard_text = False
        for callback in self.on_pulse:
            callback(pulse)

    def _heard(self, message: dict[str, Any]) -> None:
        if message["seq"] > self.seq:
            self._behind.set()
        news: News = []
        for delta in map(Delta._make, message["deltas"]):
            self._heard_text = True
            if not self._extend(delta, news):
                self._early.append((time.monotonic(), delta))
        if news:
            self._tell(news)

    def _extend(self, delta: Delta, news: News) -> bool:
        """False if the delta is early. What is known already is passed over."""
        text = self._texts.get(delta.part_id)
        if text is None or delta.offset > text.length:
            return False
        if fresh := delta.text[text.length - delta.offset :]:
            news.append(Delta(delta.part_id, text.length, fresh))
            text.pieces.append(fresh)
            text.length += len(fresh)
        return True

    def _apply(self, reading: Reading) -> None:
        news: News = []
        for item in reading.news:
            if isinstance(item, Delta):
                self._texts.setdefault(item.part_id, _Text())
                self._extend(item, news)
                self._close(item.part_id, reading)
                continue
            self.seq = item.seq
            news.append(item)
            if starts_text(item):
                self._texts.setdefault(str(item.part_id), _Text())
            elif item.type == EventType.TOOL_SETTLED:
                self._close(str(item.part_id), reading)
        if reading.has_more:
            self._lacks_text = True
            self._behind.set()
        self._refill(reading, news)
        if news:
            self._tell(news)

    def _close(self, part_id: str, reading: Reading) -> None:
        self._texts.pop(part_id, None)
        reading.growing.pop(part_id, None)

    def _refill(self, reading: Reading, news: News) -> None:
        for part_id, deltas in reading.growing.items():
            text = self._texts.setdefault(part_id, _Text())
            for delta in deltas:
                if self._extend(delta, news):
                    text.stored = max(text.stored, delta.offset + len(delta.text))
        oldest = time.monotonic() - EARLY_SECONDS
        waiting = [(at, d) for at, d in self._early if not self._extend(d, news) and at > oldest]
        self._early = deque(waiting, MAX_EARLY_DELTAS)

    def _tell(self, news: News) -> None:
        for callback in self.on_news:
            callback(news)


class _Poll:
    """The safety net: a few queries for all of this process's feeds."""

    async def run(self) -> None:
        is_at_rest = False
        while True:
            await asyncio.sleep(POLL_SECONDS * (SLOWER_AT_REST if is_at_rest else 1))
            feeds = list(_feeds.running.values())
            pulses, is_at_rest = await read(partial(self._look, feeds))
            for feed in feeds:
                feed.check(pulses.get(feed.session_id))

    @staticmethod
    def _look(feeds: list[Feed]) -> tuple[dict[str, Pulse], bool]:
        is_at_rest = stored.mark_of_rest() is not None
        return stored.pulses([feed.session_id for feed in feeds], is_at_rest), is_at_rest


_feeds: Shared[Feed] = Shared()
_poll: Shared[_Poll] = Shared()


@contextmanager
def watching(session_id: UUID | str) -> Iterator[Feed]:
    key = str(session_id)
    with _poll.use(None, _Poll), _feeds.use(key, partial(Feed, key)) as feed:
        yield feed


async def follow(session_id: UUID | str, after: int = 0) -> AsyncGenerator[News]:
    """Batches of the events numbered above `after`, and of text, until the session is deleted.

    Each part's deltas run on from offset 0. A quiet spell is broken by empty batches.
    """
    inbox: News = []
    arrived = asyncio.Event()

    def receive(news: News) -> None:
        inbox.extend(item for item in news if not isinstance(item, Event) or item.seq > after)
        arrived.set()

    with watching(session_id) as feed:
        await feed.ready.wait()
        joined_at = feed.seq
        receive(feed.so_far())
        feed.on_news.add(receive)
        ticking = asyncio.create_task(_tick(arrived))
        try:
            for start in range(after, joined_at, stored.EVENTS_PER_READ):
                end = min(start + stored.EVENTS_PER_READ, joined_at)
                backlog = await read(partial(stored.news_between, feed.session_id, start, end))
                yield [item for item in backlog if isinstance(item, Event) or item.text]
            while not feed.is_gone:
                await arrived.wait()
                arrived.clear()
                batch, inbox[:] = inbox[:], []
                yield batch
        finally:
            ticking.cancel()
            feed.on_news.remove(receive)


async def _tick(arrived: asyncio.Event) -> None:
    """A timeout round each wait would cost more than the batch that ends it."""
    while True:
        await asyncio.sleep(QUIET_SECONDS)
        arrived.set()
