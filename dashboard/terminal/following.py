"""Follows a session of this installation in the terminal, until it has nothing left to do."""

import asyncio
from contextlib import aclosing
from functools import partial
from uuid import UUID

from dashboard.live.feed import follow
from dashboard.live.shared import read
from dashboard.live.stored import Delta
from dashboard.terminal import approvals, narration
from dashboard.terminal.screen import Screen
from sessions_app.models import Event, Session, Worker
from sessions_app.vocabulary import EventType, PartType, Purpose

WORKER_POLL_SECONDS = 1


class Follower:
    def __init__(self, session: Session, screen: Screen, actor: str) -> None:
        self._id: UUID = session.pk
        self._url = narration.address_of(session.pk)
        self._screen, self._actor = screen, actor
        self._spoken: set[str] = set()
        self._is_compacting = False

    async def run(self) -> None:
        self._screen.remark(f"Session {self._url}")
        helpers = [
            asyncio.create_task(approvals.attend(self._id, self._url, self._screen, self._actor)),
            asyncio.create_task(self._mind_workers()),
        ]
        try:
            await self._narrate()
        finally:
            for helper in helpers:
                helper.cancel()
            self._screen.end_line()

    async def _narrate(self) -> None:
        async with aclosing(follow(self._id)) as batches:
            async for batch in batches:
                for item in batch:
                    if isinstance(item, Delta):
                        self._screen.reply(item.text if item.part_id in self._spoken else "")
                    elif await read(partial(narration.is_last, item)):
                        return
                    else:
                        await self._tell(item)

    async def _tell(self, event: Event) -> None:
        if event.type == EventType.ATTEMPT_STARTED:
            self._is_compacting = event.data["purpose"] == Purpose.COMPACTION
        is_part = event.type == EventType.PART_STARTED
        if is_part and event.data["part_type"] in (PartType.TEXT, PartType.REFUSAL):
            self._screen.end_line()
            if not self._is_compacting:
                self._spoken.add(str(event.part_id))
        for line in await read(partial(narration.lines_of, event)):
            self._screen.remark(line.text, line.style)

    async def _mind_workers(self) -> None:
        had_worker = True
        while True:
            has_worker = await read(Worker.objects.alive().exists)
            if had_worker and not has_worker:
                self._screen.remark(narration.NO_WORKER, "yellow")
            had_worker = has_worker
            await asyncio.sleep(WORKER_POLL_SECONDS)
