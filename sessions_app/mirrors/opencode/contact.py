"""Follows one server: its events say which sessions to read again, and REST says how they are."""

import asyncio
import logging
from collections.abc import Iterable
from contextlib import suppress

from django.db import DatabaseError, InterfaceError, OperationalError

from sessions_app.config.schema import Watch
from sessions_app.mirrors.opencode.client import Client, Declined, Missing, NoContact, connect
from sessions_app.mirrors.opencode.follower import Follower
from sessions_app.mirrors.watching import handover, streams, watcher
from sessions_app.mirrors.watching.claim import Claim, ClaimLost, State, off_loop

logger = logging.getLogger(__name__)

ROUND_SECONDS = 0.05
CHUNK_SECONDS = 0.5
RECHECK_SECONDS = 3.0
# Another opencode process on the same data sends no events to this one.
RELIST_SECONDS = 30.0
READERS = 4


async def follow(watch: Watch, claim: Claim, caught_up_to: int | None) -> None:
    try:
        async with connect(watch) as client:
            await Contact(client, claim, caught_up_to).run()
    except (Declined, ValueError, LookupError, TypeError) as error:
        raise NoContact(State.UNRECOGNIZED, f"{type(error).__name__}: {error}") from None


def _first(failure: Exception) -> Exception:
    return _first(failure.exceptions[0]) if isinstance(failure, ExceptionGroup) else failure


class Contact:
    """One unbroken stretch of contact. What it knows of sessions goes with it."""

    def __init__(self, client: Client, claim: Claim, caught_up_to: int | None) -> None:
        self._client, self._claim = client, claim
        self._caught_up_to = self._listed_to = caught_up_to
        self._followers: dict[str, Follower] = {}
        # Ordered sets. What changes now goes ahead of what is only being caught up with.
        self._changed: dict[str, None] = {}
        self._backlog: dict[str, None] = {}
        self._unreadable: set[str] = set()
        self._stored: set[str] = set()
        self._listening, self._has_work = asyncio.Event(), asyncio.Event()

    async def run(self) -> None:
        """Ends only by raising."""
        loops = [self._listen, self._hold, self._beat, self._list, self._read, self._store_text]
        try:
            async with asyncio.TaskGroup() as tasks:
                for loop in loops:
                    tasks.create_task(loop())
        except ExceptionGroup as failures:
            with suppress(DatabaseError, InterfaceError):
                await self._flush_text()
            raise _first(failures) from None

    async def _listen(self) -> None:
        async for news in self._client.events():
            self._listening.set()
            if news.session_id:
                self._follower(news.session_id).hear(news)
                if news.delta is None:
                    self._want(self._changed, [news.session_id])

    async def _hold(self) -> None:
        """Apart from `_beat`, so that a slow server does not pass the claim around."""
        while True:
            await asyncio.sleep(watcher.beat_seconds())
            await off_loop(self._claim.renew)

    async def _beat(self) -> None:
        await self._listening.wait()
        while True:
            await self._client.ping()
            following = [each.session_id for each in self._open() if each.session_id]
            await off_loop(
                self._claim.confirm_contact,
                following,
                version=self._client.version,
                unreadable_sessions=len(self._unreadable),
                caught_up_to=self._caught_up_to,
            )
            await asyncio.sleep(watcher.beat_seconds())

    async def _list(self) -> None:
        """It starts once events are heard, so nothing falls between the two."""
        await self._listening.wait()
        self._want(self._changed, await off_loop(self._claim.unfinished_sessions))
        # A result may have fallen due just before the gap.
        self._has_work.set()
        while True:
            listed = await self._client.sessions(self._listed_to)
            fresh = [s for s in listed if s["time"]["updated"] > (self._listed_to or 0)]
            # Parents first, so that a child is never taken for a session of its own.
            fresh.sort(key=lambda info: ("parentID" in info, -info["time"]["updated"]))
            self._want(self._backlog, [*(info["id"] for info in fresh), *self._unreadable])
            self._listed_to = max((s["time"]["updated"] for s in fresh), default=self._listed_to)
            for _ in range(round(RELIST_SECONDS / RECHECK_SECONDS)):
                await asyncio.sleep(RECHECK_SECONDS)
                self._want(self._changed, [each.external_id for each in self._open()])

    async def _read(self) -> None:
        readers = asyncio.Semaphore(READERS)
        while True:
            await self._has_work.wait()
            self._has_work.clear()
            wanted = [*self._changed, *list(self._backlog)[:READERS]]
            self._changed = {}
            async with asyncio.TaskGroup() as tasks:
                for external_id in dict.fromkeys(wanted):
                    self._backlog.pop(external_id, None)
                    tasks.create_task(self._refresh(external_id, readers))
            await self._hand_over()
            if self._backlog:
                self._has_work.set()
            else:
                self._caught_up_to = self._listed_to
            await asyncio.sleep(ROUND_SECONDS)

    async def _refresh(self, external_id: str, readers: asyncio.Semaphore) -> None:
        follower = self._follower(external_id)
        try:
            async with readers:
                await follower.refresh()
        except (NoContact, ClaimLost, OperationalError, InterfaceError):
            raise
        except Exception as error:
            # One session that cannot be read must not end the watch of the others.
            if external_id not in self._unreadable:
                logger.warning("Cannot read %s on %s: %r", external_id, self._claim.name, error)
            self._unreadable.add(external_id)
            del self._followers[external_id]
            return
        self._unreadable.discard(external_id)
        self._stored.add(external_id)
        if follower.parent_id and follower.parent_id not in self._stored:
            self._want(self._changed, [follower.parent_id])
        if not follower.is_open and external_id not in self._changed:
            del self._followers[external_id]

    async def _hand_over(self) -> None:
        for due in await off_loop(handover.due, self._claim.name):
            try:
                await self._client.prompt(due.parent.external_id, due.text, due.wakes_parent)
            except Declined as declined:
                logger.warning(
                    "%s was not given its subagent's result: %s", due.parent.pk, declined
                )
                if not isinstance(declined, Missing):
                    continue
            await off_loop(handover.mark_done, due)

    async def _store_text(self) -> None:
        while True:
            await asyncio.sleep(CHUNK_SECONDS)
            await self._flush_text()

    async def _flush_text(self) -> None:
        if chunks := [c for each in self._followers.values() for c in each.streams.take_chunks()]:
            await off_loop(streams.store, chunks)

    def _open(self) -> list[Follower]:
        return [follower for follower in self._followers.values() if follower.is_open]

    def _follower(self, external_id: str) -> Follower:
        if external_id not in self._followers:
            self._followers[external_id] = Follower(external_id, self._client, self._claim)
        return self._followers[external_id]

    def _want(self, queue: dict[str, None], external_ids: Iterable[str]) -> None:
        queue.update(dict.fromkeys(external_ids))
        if queue:
            self._has_work.set()
