"""The room of a session's page: fragments when the record changes, and text as it streams."""

import asyncio
import time
from dataclasses import dataclass, field
from functools import partial
from uuid import UUID

from dashboard.access.roles import Role
from dashboard.live import rings
from dashboard.live.feed import Feed, starts_text, watching
from dashboard.live.rooms import Room
from dashboard.live.shared import FORMATTING, SESSION_PAGES, read
from dashboard.live.stored import Delta, News, Pulse
from dashboard.live.streams import OutputStream, ProseStream, Step, Stream
from dashboard.live.tabs import RELOAD, Tab, encode
from dashboard.pages import markup
from dashboard.pages.fragments import Fragment, joined, with_prose
from dashboard.pages.session_page import (
    ATTEMPTS_PER_PAGE,
    ChildCards,
    SessionPage,
    growing_parts,
    texts_in,
)
from sessions_app import timeline
from sessions_app.snapshot import one_moment
from sessions_app.timeline.glances import Glances
from sessions_app.timeline.reading import sessions_where
from sessions_app.vocabulary import EventType

LAYOUT_SECONDS = 0.2
# Text waits for more the more tabs there are, since a frame costs the same whatever its size.
TEXT_WAIT_SECONDS_PER_TAB = 0.0007
MAX_TEXT_WAIT_SECONDS = 0.1


@dataclass
class Rendering:
    fragments: list[Fragment]
    # Per cursor: what a tab that joins with it has missed.
    missed: dict[int, str]
    # Per open part: whether it is Markdown.
    growing: dict[str, bool]
    # No attempt before this position can change any more.
    settled_before: int
    revision: int
    # Per part: the Markdown that the fragments have a place for.
    texts: dict[str, str] = field(default_factory=dict)


class SessionRoom(Room):
    def __init__(self, session_id: UUID, root_id: UUID, role: Role) -> None:
        super().__init__()
        self._session_id, self._root_id, self._role = session_id, root_id, role
        self._feed: Feed
        self._since: int | None = None
        self._glances = Glances()
        self._child_cards: ChildCards = {}
        self._revision = 0
        self._lapsed: frozenset[UUID] = frozenset()
        # The open parts that the tabs have an element for.
        self._streams: dict[str, Stream] = {}
        self._has_new_lines = asyncio.Event()
        # Per text in the last rendering: its HTML.
        self._html: dict[str, str] = {}
        self._steps: list[Step] = []
        self._next_send = 0.0
        self._send_timer: asyncio.TimerHandle | None = None

    async def run(self) -> None:
        with (
            watching(self._session_id) as self._feed,
            rings.on_change(str(self._root_id), self.stale.set),
        ):
            await self._feed.ready.wait()
            self._feed.on_news.add(self._hear)
            self._feed.on_pulse.add(self._check)
            try:
                async with asyncio.TaskGroup() as tasks:
                    tasks.create_task(self._keep_laid_out())
                    tasks.create_task(self.keep_fresh())
            finally:
                self._feed.on_news.remove(self._hear)
                self._feed.on_pulse.remove(self._check)

    async def refresh(self, joining: dict[Tab, int]) -> None:
        rendering = await read(partial(self._render, set(joining.values())), SESSION_PAGES)
        if rendering is None:
            self.close(RELOAD)
            return
        await self._format(rendering)
        self._send_steps()
        self.publish(rendering.fragments)
        self._since, self._revision = rendering.settled_before, rendering.revision

        self._streams = {pk: s for pk, s in self._streams.items() if pk in rendering.growing}
        for part_id in rendering.growing.keys() - self._streams:
            kind = ProseStream if rendering.growing[part_id] else OutputStream
            await self._open(part_id, kind(part_id))
        self._send_steps()
        if joining:
            self._welcome(joining, rendering)

    async def _format(self, rendering: Rendering) -> None:
        """Put in the Markdown. The thread that all sessions' pages share never waits for it."""
        texts = rendering.texts.values()
        self._html = {text: self._html[text] for text in texts if text in self._html}
        if fresh := [text for text in texts if text not in self._html]:
            loop = asyncio.get_running_loop()
            self._html |= await loop.run_in_executor(FORMATTING, markup.markdown_of_each, fresh)
        html = {part_id: self._html[text] for part_id, text in rendering.texts.items()}
        rendering.fragments = [f.with_prose(html) for f in rendering.fragments]
        rendering.missed = {at: with_prose(some, html) for at, some in rendering.missed.items()}

    async def _open(self, part_id: str, stream: Stream) -> None:
        text = self._feed.text_of(part_id)
        stream.add(text)
        if stream.has_new_lines:
            await stream.lay_out()
            self._add(stream, self._feed.text_of(part_id)[len(text) :])
        self._streams[part_id] = stream
        self._steps += stream.so_far()

    def _welcome(self, joining: dict[Tab, int], rendering: Rendering) -> None:
        steps = [step for stream in self._streams.values() for step in stream.so_far()]
        frames = joined(rendering.fragments), encode({"text": steps}) if steps else ""
        for tab, cursor in joining.items():
            self.admit(tab, rendering.missed.get(cursor, ""), *frames)

    @one_moment()
    def _render(self, cursors: set[int]) -> Rendering | None:
        session = next(iter(sessions_where("id = %s", self._session_id)), None)
        if session is None:
            return None
        since = min(cursors, default=0) if self._since is None else self._since
        glance = self._glances.take(session, since, for_newcomers=bool(cursors))
        page = SessionPage(session, self._role, glance=glance, child_cards=self._child_cards)
        stretch = glance.stretch
        missed = {
            cursor: timeline.read(session, since=cursor, before=since)
            for cursor in cursors
            if cursor < since
        }
        positions = [attempt.position for turn in stretch.turns for attempt in turn.attempts]
        # A mirror's source may add to what it had settled.
        unsettled = positions[-ATTEMPTS_PER_PAGE // 4 if session.is_mirror else -1 :]
        return Rendering(
            fragments=[
                *page.unformatted_turns(stretch),
                *page.cards(glance.altered),
                *page.surroundings(stretch),
            ],
            missed={at: joined(page.unformatted_turns(some)) for at, some in missed.items()},
            growing=growing_parts(stretch),
            settled_before=unsettled[0] if unsettled else 0,
            revision=page.tree.root.revision,
            texts=texts_in(*missed.values(), stretch),
        )

    def _check(self, pulse: Pulse | None) -> None:
        if pulse is None or pulse.tree_revision != self._revision:
            self.stale.set()
        elif pulse.lapsed_in_tree != self._lapsed:
            self._lapsed = pulse.lapsed_in_tree
            self.stale.set()

    def _hear(self, news: News) -> None:
        for item in news:
            if isinstance(item, Delta):
                if stream := self._streams.get(item.part_id):
                    self._steps.append(self._add(stream, item.text))
            elif starts_text(item) and str(item.part_id) not in self._streams:
                self.hurry()
            elif item.type == EventType.SESSION_REWRITTEN:
                self.close(RELOAD)  # A mirror's source took messages back, from anywhere in it.
        if self._steps and self._send_timer is None:
            wait = self._next_send - time.monotonic()
            if wait <= 0:
                self._send_steps()
            else:
                self._send_timer = asyncio.get_running_loop().call_later(wait, self._send_steps)

    def _add(self, stream: Stream, text: str) -> Step:
        step = stream.add(text)
        if stream.has_new_lines:
            self._has_new_lines.set()
        return step

    async def _keep_laid_out(self) -> None:
        while True:
            await self._has_new_lines.wait()
            await asyncio.sleep(LAYOUT_SECONDS)
            self._has_new_lines.clear()
            for stream in [s for s in self._streams.values() if s.has_new_lines]:
                steps = await stream.lay_out()
                self._steps += steps
                self._send_steps()

    def _send_steps(self) -> None:
        if self._send_timer:
            self._send_timer.cancel()
        steps, self._steps, self._send_timer = self._steps, [], None
        if steps:
            self.broadcast(encode({"text": steps}))
            gather = min(len(self.tabs) * TEXT_WAIT_SECONDS_PER_TAB, MAX_TEXT_WAIT_SECONDS)
            self._next_send = time.monotonic() + gather
