"""A room renders a page once, and sends what changed to every tab that shows it."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from weakref import WeakKeyDictionary

from dashboard.live import rings, stored
from dashboard.live.shared import LIST_PAGES, read
from dashboard.live.tabs import RELOAD, SERVER_ERROR, Tab
from dashboard.pages import lists
from dashboard.pages.fragments import Fragment, joined

logger = logging.getLogger(__name__)

# After rendering, a room rests for this many times as long, so a busy one cannot take the process.
REST_FACTOR = 3
MAX_REST_SECONDS = 1
GATHER_SECONDS_PER_ROOM = 0.04
# For each other room that has rendered lately.
GATHER_SECONDS_PER_BUSY_ROOM = 0.015
LATELY_SECONDS = 1
MAX_GATHER_SECONDS = 1.5
# A tab whose room takes longer than this to render gets no pings, and so says that it is not live.
OVERDUE_SECONDS = 8
# For what leaves no new event: midnight, or a prune whose ring was lost.
MAX_UNRENDERED_SECONDS = 60

_behind: set["Room"] = set()
_last_rendered: WeakKeyDictionary["Room", float] = WeakKeyDictionary()


class Room:
    least_rest = 0.03
    # It renders at least this often, if set.
    period: float | None = None
    gathers = True

    def __init__(self) -> None:
        self.tabs: set[Tab] = set()
        self.stale = asyncio.Event()
        # A tab, or streaming text, is waiting for the next rendering.
        self.urgent = asyncio.Event()
        # With the position of the last attempt that each has.
        self._joining: dict[Tab, int] = {}
        self._sent: dict[str, Fragment] = {}
        self._rendering_since: float | None = time.monotonic()

    @property
    def is_overdue(self) -> bool:
        since = self._rendering_since
        return since is not None and time.monotonic() - since > OVERDUE_SECONDS

    @contextmanager
    def visit(self, tab: Tab, cursor: int) -> Iterator[None]:
        self._joining[tab] = cursor
        tab.rooms.add(self)
        self.hurry()
        try:
            yield
        finally:
            self._joining.pop(tab, None)
            self.tabs.discard(tab)
            tab.rooms.discard(self)

    async def run(self) -> None:
        raise NotImplementedError

    async def refresh(self, joining: dict[Tab, int]) -> None:
        raise NotImplementedError

    async def is_surely_fresh(self) -> bool:
        """Asked when a period has passed with no ring."""
        return False

    async def keep_fresh(self) -> None:
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(self.period):
                    await self.stale.wait()
            if not self.stale.is_set() and await self.is_surely_fresh():
                continue
            async with self.turn_to_render():
                self.stale.clear()
                began = self._rendering_since = time.monotonic()
                try:
                    await self.refresh(dict(self._joining))
                except Exception:
                    logger.exception("A live page could not be rendered.")
                    self.close(SERVER_ERROR)
                self._rendering_since = None
            rest = min((time.monotonic() - began) * REST_FACTOR, MAX_REST_SECONDS)
            await self.pause(max(rest, self.least_rest))

    @asynccontextmanager
    async def turn_to_render(self) -> AsyncIterator[None]:
        """The more rooms are behind or busy, the longer each gathers changes into one rendering."""
        _behind.add(self)
        try:
            began = time.monotonic()
            while self.gathers and not self.urgent.is_set():
                if (left := began + self._gather_seconds() - time.monotonic()) <= 0:
                    break
                await self.pause(left)
            self.urgent.clear()
            yield
        finally:
            _behind.remove(self)
            _last_rendered[self] = time.monotonic()

    def _gather_seconds(self) -> float:
        since = time.monotonic() - LATELY_SECONDS
        for room in [room for room, at in _last_rendered.items() if at < since or not room.tabs]:
            del _last_rendered[room]
        lately = len(_last_rendered) - (self in _last_rendered)
        behind = len(_behind) - 1
        return min(
            behind * GATHER_SECONDS_PER_ROOM + lately * GATHER_SECONDS_PER_BUSY_ROOM,
            MAX_GATHER_SECONDS,
        )

    async def pause(self, seconds: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self.urgent.wait()

    def hurry(self) -> None:
        self.urgent.set()
        self.stale.set()

    def publish(self, fragments: list[Fragment]) -> None:
        self.broadcast(joined(f for f in fragments if f != self._sent.get(f.id)))
        self._sent = {fragment.id: fragment for fragment in fragments}

    def admit(self, tab: Tab, *frames: str) -> None:
        """From these frames on, the tab is in step with the others."""
        if self._joining.pop(tab, None) is not None:
            self.tabs.add(tab)
            for frame in filter(None, frames):
                tab.send(frame)

    def broadcast(self, frame: str) -> None:
        for tab in self.tabs if frame else ():
            tab.send(frame)

    def close(self, code: int) -> None:
        for tab in (*self.tabs, *self._joining):
            tab.close(code)


class ListRoom(Room):
    """For a page that any session may change. Its period covers lost rings and lapsed leases."""

    least_rest = 0.4
    period = 1.5

    def __init__(
        self, render: Callable[[], list[Fragment]], root_id: str = rings.ANY_SESSION
    ) -> None:
        """With `root_id`, only that tree changes it. A page with no fragments is gone."""
        super().__init__()
        self._render, self._root_id = render, root_id

    async def run(self) -> None:
        with rings.on_change(self._root_id, self.stale.set):
            await self.keep_fresh()

    async def refresh(self, joining: dict[Tab, int]) -> None:
        fragments = await read(self._render, LIST_PAGES)
        if not fragments:
            self.close(RELOAD)
            return
        self.publish(fragments)
        for tab in joining:
            self.admit(tab, joined(fragments))


class RecordRoom(ListRoom):
    """For a list of what is stored. While the record is at rest, one query replaces a rendering."""

    _mark: object | None = None
    _rendered_at = 0.0

    async def is_surely_fresh(self) -> bool:
        if self._mark is None or time.monotonic() - self._rendered_at > MAX_UNRENDERED_SECONDS:
            return False
        self._rendering_since = time.monotonic()
        is_fresh = await read(stored.mark_of_rest, LIST_PAGES) == self._mark
        self._rendering_since = None
        return is_fresh

    async def refresh(self, joining: dict[Tab, int]) -> None:
        self._mark, self._rendered_at = (
            await read(stored.mark_of_rest, LIST_PAGES),
            time.monotonic(),
        )
        await super().refresh(joining)


class TrustRoom(ListRoom):
    """Every tab is in it. Its pings stop when the database does, and pages then say so."""

    least_rest = 1
    # With its rest, half of the silence after which a page says that it is not live.
    period = 2
    gathers = False

    def __init__(self) -> None:
        super().__init__(lists.trust_line)
        self._pinged_at = 0.0

    async def refresh(self, joining: dict[Tab, int]) -> None:
        await super().refresh(joining)
        is_due = time.monotonic() - self._pinged_at > 1.5
        for tab in self.tabs if is_due else joining:
            if not any(room.is_overdue for room in tab.rooms - {self}):
                tab.ping()
        if is_due:
            self._pinged_at = time.monotonic()
