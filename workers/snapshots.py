"""A worker's part in recording what calls change: the snapshots before and after them."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, TypeVar
from uuid import UUID

from django.db import connection

from sessions_app import outage
from sessions_app.files import finishing, measuring, packing, surveying
from sessions_app.files.measuring import After, Before
from sessions_app.files.presence import Presence
from sessions_app.files.store import Store
from sessions_app.files.surveying import Known, Survey
from sessions_app.lifecycle import Lease
from sessions_app.models import Part
from workers.database import RETRY_PAUSE_SECONDS, Access

T = TypeVar("T")

# The loop's own pool is small, and one large folder may hold a thread for many seconds.
_threads = ThreadPoolExecutor(64, "snapshot")
# Each of these holds a connection to the database.
_finishers = ThreadPoolExecutor(2, "finisher")


class Follower:
    def __init__(self, lease: Lease, database: Access) -> None:
        self._lease, self._database = lease, database
        self._presence: Presence | None = None

    async def before(
        self,
        part_id: UUID,
        name: str,
        input: dict[str, Any] | None,
        workspace: str,
        last: Survey | None = None,
        may_be_first: bool = True,
    ) -> Before | None:
        """`last` ended the call before, and is yet to be stored.

        The first snapshot reads every file, so a result that is not stored should not wait for it.
        """
        last = last and last.once_recorded()
        known = last.known if last else await self._known()
        if not (known.store or may_be_first):
            return None
        if known.has_due and not last:
            await self.finish_cut_calls()
            known = await self._known()
        presence = self._presence = self._presence or Presence(known.root_id, self._lease.turn_id)

        def look() -> Before:
            presence.enter()
            file = measuring.file_of(name, input, workspace, known.folder)
            return measuring.before(known, part_id, file, last if last and last.is_whole else None)

        return await _in_a_thread(look)

    async def after(self, call: Part, before: Before, succeeded: bool) -> After:
        survey = before.survey
        known = await self._known() if survey.failure else survey.once_recorded().known
        found = await _in_a_thread(lambda: measuring.after(known, before, succeeded))
        if found.changes and not (before.file and succeeded):
            return await self._database.read(measuring.with_others, found, call, survey.began_at)
        return found

    async def leave(self) -> None:
        """Once this turn's processes are gone."""
        if self._presence:
            await asyncio.shield(_in_a_thread(self._presence.leave))
            await asyncio.shield(_in_a_thread(partial(packing.pack, Store(self._lease.root_id))))

    @property
    def has_begun(self) -> bool:
        return self._presence is not None

    async def finish_cut_calls(self, before_going_on: bool = False) -> None:
        root_id = self._lease.root_id
        going_on = self._lease.session_id if before_going_on else None
        loop = asyncio.get_running_loop()
        while await self._database.read(finishing.has_due, root_id):
            if await loop.run_in_executor(_finishers, _finish, root_id, going_on):
                return
            await asyncio.sleep(RETRY_PAUSE_SECONDS)

    async def _known(self) -> Known:
        return await self._database.read(surveying.known_of, self._lease.root_id)


def _in_a_thread(work: Callable[[], T]) -> asyncio.Future[T]:
    return asyncio.get_running_loop().run_in_executor(_threads, work)


def _finish(root_id: UUID, going_on: UUID | None) -> bool:
    """False if the database is away."""
    try:
        finishing.finish(root_id, going_on)
    except outage.ERRORS:
        return False
    finally:
        connection.close()
    return True
