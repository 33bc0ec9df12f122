"""The room of a session's page: fragments when the record changes, and text as it streams.

Text goes as JSON, `{"text": [step, ...]}`, and touches no template. The steps are:

    ["add", part, text]                                append to the part's tail
    ["lay", part, finished, draft, tail, tail_is_code]  see `dashboard.live.prose`
    ["clear", part]                                    empty it; all its text follows
"""

import asyncio
import time
from dataclasses import dataclass
from functools import partial
from typing import Any
from uuid import UUID

from django.db.models import QuerySet

from dashboard.access.roles import Role
from dashboard.live import rings
from dashboard.live.feed import Feed, starts_text, watching
from dashboard.live.prose import Prose
from dashboard.live.rooms import Room
from dashboard.live.shared import SESSION_PAGES, read
from dashboard.live.stored import Delta, News, Pulse
from dashboard.live.tabs import RELOAD, Tab, encode
from dashboard.pages.fragments import Fragment, joined
from dashboard.pages.markup import without_terminal_codes
from dashboard.pages.session_page import ATTEMPTS_PER_PAGE, SessionPage, growing_parts
from sessions_app import timeline
from sessions_app.models import Session
from sessions_app.prepared import prepared

LAYOUT_SECONDS = 0.2
# Text waits for more the more tabs there are, since a frame costs the same whatever its size.
TEXT_WAIT_SECONDS_PER_TAB = 0.0007
MAX_TEXT_WAIT_SECONDS = 0.1
MAX_OUTPUT_CHARACTERS = 8000

Step = list[Any]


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


class SessionRoom(Room):
    def __init__(self, session_id: UUID, root_id: UUID, role: Role) -> None:
        super().__init__()
        self._session_id, self._root_id, self._role = session_id, root_id, role
        self._feed: Feed
        self._since: int | None = None
        self._revision = 0
        self._lapsed: frozenset[UUID] = frozenset()
        # The open parts that the tabs have an element for. A tool's output has no `Prose`.
        self._streams: dict[str, Prose | None] = {}
        self._steps: list[Step] = []
        self._next_send = 0.0
        self._send_timer: asyncio.TimerHandle | None = None
        self._layout_timer: asyncio.TimerHandle | None = None

    async def run(self) -> None:
        with (
            watching(self._session_id) as self._feed,
            rings.on_change(str(self._root_id), self.stale.set),
        ):
            await self._feed.ready.wait()
            self._feed.on_news.add(self._hear)
            self._feed.on_pulse.add(self._check)
            try:
                await self.keep_fresh()
            finally:
                self._feed.on_news.remove(self._hear)
                self._feed.on_pulse.remove(self._check)

    async def refresh(self, joining: dict[Tab, int]) -> None:
        rendering = await read(partial(self._render, set(joining.values())), SESSION_PAGES)
        if rendering is None:
            self.close(RELOAD)
            return
        self._send_steps()
        self.publish(rendering.fragments)
        self._since, self._revision = rendering.settled_before, rendering.revision

        self._streams = {pk: s for pk, s in self._streams.items() if pk in rendering.growing}
        for part_id in rendering.growing.keys() - self._streams:
            prose = self._streams[part_id] = Prose() if rendering.growing[part_id] else None
            self._steps += self._from_the_start(part_id, prose)
        self._lay_out()
        if joining:
            self._welcome(joining, rendering)

    def _welcome(self, joining: dict[Tab, int], rendering: Rendering) -> None:
        """The same text laid out afresh leaves a newcomer just where the others are."""
        steps = []
        for part_id, prose in self._streams.items():
            steps += self._from_the_start(part_id, prose and Prose())
        frames = joined(rendering.fragments), encode({"text": steps}) if steps else ""
        for tab, cursor in joining.items():
            self.admit(tab, rendering.missed.get(cursor, ""), *frames)

    def _render(self, cursors: set[int]) -> Rendering | None:
        session = next(iter(_session(self._session_id)), None)
        if session is None:
            return None
        page = SessionPage(session, self._role)
        since = min(cursors, default=0) if self._since is None else self._since
        stretch = timeline.read(session, since=since, streamed=False)
        missed = {
            cursor: joined(page.turns(timeline.read(session, since=cursor, before=since)))
            for cursor in cursors
            if cursor < since
        }
        positions = [attempt.position for turn in stretch.turns for attempt in turn.attempts]
        # A mirror's source may add to what it had settled.
        unsettled = positions[-ATTEMPTS_PER_PAGE // 4 if session.is_mirror else -1 :]
        return Rendering(
            fragments=[*page.turns(stretch), *page.surroundings(stretch)],
            missed=missed,
            growing=growing_parts(stretch),
            settled_before=unsettled[0] if unsettled else 0,
            revision=page.tree.root.revision,
        )

    def _check(self, pulse: Pulse | None) -> None:
        if pulse is None or pulse.tree_revision != self._revision:
            self.stale.set()
        elif pulse.lapsed_in_tree != self._lapsed:
            self._lapsed = pulse.lapsed_in_tree
            self.stale.set()

    def _from_the_start(self, part_id: str, prose: Prose | None) -> list[Step]:
        text = self._feed.text_of(part_id)
        if prose is None:
            return [["clear", part_id], ["add", part_id, _output(text)]]
        prose.add(text)
        return [["clear", part_id], ["lay", part_id, *(prose.lay_out() or ())]]

    def _hear(self, news: News) -> None:
        for item in news:
            if isinstance(item, Delta):
                if item.part_id in self._streams:
                    self._add(item.part_id, item.text)
            elif starts_text(item) and str(item.part_id) not in self._streams:
                self.hurry()
            elif item.type == "session.rewritten":
                self.close(RELOAD)  # A mirror's source took messages back, from anywhere in it.
        if self._steps and self._send_timer is None:
            wait = self._next_send - time.monotonic()
            if wait <= 0:
                self._send_steps()
            else:
                self._send_timer = asyncio.get_running_loop().call_later(wait, self._send_steps)

    def _add(self, part_id: str, text: str) -> None:
        if prose := self._streams[part_id]:
            prose.add(text)
            if prose.has_new_lines and self._layout_timer is None:
                loop = asyncio.get_running_loop()
                self._layout_timer = loop.call_later(LAYOUT_SECONDS, self._lay_out)
        else:
            text = _output(text)
        self._steps.append(["add", part_id, text])

    def _lay_out(self) -> None:
        if self._layout_timer:
            self._layout_timer.cancel()
        self._layout_timer = None
        for part_id, prose in self._streams.items():
            if prose and prose.has_new_lines and (layout := prose.lay_out()):
                self._steps.append(["lay", part_id, *layout])
        self._send_steps()

    def _send_steps(self) -> None:
        if self._send_timer:
            self._send_timer.cancel()
        steps, self._steps, self._send_timer = self._steps, [], None
        if steps:
            self.broadcast(encode({"text": steps}))
            gather = min(len(self.tabs) * TEXT_WAIT_SECONDS_PER_TAB, MAX_TEXT_WAIT_SECONDS)
            self._next_send = time.monotonic() + gather


def _output(text: str) -> str:
    return without_terminal_codes(text[-MAX_OUTPUT_CHARACTERS:])


@prepared
def _session(pk: UUID) -> QuerySet[Session]:
    return timeline.sessions_for_reading().filter(pk=pk)
