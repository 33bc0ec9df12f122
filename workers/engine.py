"""One worker process's turns, all on one event loop. Celery's threads only wait for them."""

import asyncio
import logging
import os
import socket
import threading
from collections import defaultdict
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from functools import partial
from typing import Any, TypeVar
from uuid import UUID

from django.db import connection
from django.utils import timezone

from sessions_app import lifecycle, tasks
from sessions_app.cancelling import set_within
from sessions_app.lifecycle import Checkpoint, Lease
from sessions_app.lifecycle.leases import claim_in_tree, root_if_due
from sessions_app.models import Worker
from sessions_app.values import Failure
from sessions_app.vocabulary import ErrorKind
from workers import mcp
from workers.advancing import Begun, claim_and_begin
from workers.database import Access, Database
from workers.heartbeat import Heartbeat
from workers.pacing import PacedLoop
from workers.providers.client import ProviderClient
from workers.recorder import Recorder
from workers.runner import TurnRun
from workers.shares import Slots
from workers.writer import COMMON_LANE

logger = logging.getLogger(__name__)
T = TypeVar("T")

CHECKPOINT_SECONDS = 0.5
# A checkpoint rewrites each turn's row, so with hundreds of turns they come less often.
CHECKPOINT_SECONDS_PER_TURN = 0.002
# In a burst, the writes of turns that have begun would otherwise queue behind every claim.
CLAIMS_AT_ONCE = 8
# A crowded tree gets fewer, so that others wait less behind its commits.
CLAIMS_AT_ONCE_FOR_CROWDS = 2
# How long a worker that is leaving waits for the database to take its last writes.
LAST_WRITES_SECONDS = 5


class Engine:
    def __init__(self, slots: int, owner: str = "") -> None:
        name = f"{socket.gethostname()}:{os.getpid()}"
        self.worker = Worker.objects.create(name=name, owner=owner, slots=slots)
        self.database = Database(self.worker.pk)
        connection.close()
        self._runs: dict[Lease, TurnRun] = {}
        self._carrying: set[asyncio.Task[Any]] = set()
        self._loop = PacedLoop()
        self.publish = self._loop.publish
        self._out_of_grace = asyncio.Event()
        self._has_runs = asyncio.Event()
        self._slots = Slots(slots)
        self._being_claimed: set[UUID] = set()
        self._claiming = asyncio.Semaphore(CLAIMS_AT_ONCE)
        self._claiming_for_crowds = asyncio.Semaphore(CLAIMS_AT_ONCE_FOR_CROWDS)
        self._heartbeat = Heartbeat(
            self.worker.pk, self.database, lambda: list(self._runs), self._notice_end
        )
        threading.Thread(target=self._loop.run_forever, name="turns", daemon=True).start()
        self._on_loop(self._start()).result()
        self._heartbeat.start()

    @property
    def draining(self) -> bool:
        return self._heartbeat.draining

    @property
    def has_turns_waiting(self) -> bool:
        return len(self._being_claimed) > CLAIMS_AT_ONCE

    def run_turn(self, turn_id: UUID) -> Future[None]:
        """Done once the turn has ended or waits, or at once if it is not there to be claimed."""
        return self._on_loop(self._share_and_carry(turn_id))

    def carry(self, claim: Callable[[], Lease | None]) -> Future[None]:
        return self._on_loop(self._carry(claim))

    def drain(self, grace_seconds: float) -> Future[None]:
        """Hand turns back at their next boundary, and abort those that outlast the grace."""
        self._heartbeat.draining = True
        return self._on_loop(self._drain(grace_seconds))

    def end_grace(self) -> None:
        self._loop.call_soon_threadsafe(self._out_of_grace.set)

    def close(self) -> None:
        self._heartbeat.stop()
        self._on_loop(self._close()).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        stopped = Worker.objects.filter(pk=self.worker.pk)
        self.database.submit(lambda: stopped.update(stopped_at=timezone.now()))
        self.database.close()

    def _on_loop(self, work: Coroutine[Any, Any, T]) -> Future[T]:
        return asyncio.run_coroutine_threadsafe(work, self._loop)

    async def _start(self) -> None:
        self.providers = ProviderClient()
        mcp.start(self._store_servers)
        self._checkpoints = asyncio.create_task(self._checkpoint_forever())

    async def _close(self) -> None:
        self._checkpoints.cancel()
        await asyncio.gather(self.providers.close(), mcp.close())

    def _store_servers(self, states: object) -> None:
        row = Worker.objects.filter(pk=self.worker.pk)
        self.database.submit(partial(row.update, mcp_servers=states))

    async def _share_and_carry(self, turn_id: UUID) -> None:
        """A turn whose tree has its share stays due, and is asked for again when there is room."""
        root_id = await self.database.read(root_if_due, turn_id)
        # Sweepers ask again for a turn that waits, and each repeat would lengthen the wait.
        if root_id is not None and turn_id not in self._being_claimed:
            if not self._slots.take(root_id, turn_id):
                return
            self._being_claimed.add(turn_id)
            try:
                claim = partial(self._claim, root_id, turn_id)
                await self._carry(claim, root_id)
            except Exception:
                self._being_claimed.discard(turn_id)
                raise
            finally:
                self._slots.release(root_id)
        if waiting := self._slots.next_to_ask_for():
            tasks.enqueue(waiting)

    def _claim(self, root_id: UUID, turn_id: UUID) -> Lease | None:
        self._being_claimed.discard(turn_id)
        return claim_in_tree(root_id, turn_id, self.worker.pk)

    async def _carry(self, claim: Callable[[], Lease | None], root_id: UUID | None = None) -> None:
        if not self.draining:
            task = asyncio.create_task(self._claim_and_run(claim, root_id))
            self._carrying.add(task)
            task.add_done_callback(self._carrying.discard)
            await task

    async def _claim_and_run(self, claim: Callable[[], Lease | None], root_id: UUID | None) -> None:
        lane = self._slots.lane_of(root_id) if root_id else COMMON_LANE
        async with self._claiming if lane is COMMON_LANE else self._claiming_for_crowds:
            database = self.database.in_lane(lane, root_id)
            lease, begun = (None, None) if self.draining else await _take(database, claim, root_id)
        if lease is None:
            return
        # Asked again, since the rest of a burst has arrived while the claim waited.
        self._runs[lease] = TurnRun(self, lease, self._slots.lane_of(lease.root_id), begun)
        if not self._has_runs.is_set():
            self._has_runs.set()
            self._heartbeat.wake()
        try:
            await self._runs[lease].finished()
        finally:
            # From here its lease is not renewed, so a turn left running is swept.
            del self._runs[lease]
            if not self._runs:
                self._has_runs.clear()

    def _notice_end(self, lease: Lease) -> None:
        if run := self._runs.get(lease):
            self._loop.call_soon_threadsafe(run.interrupt, Failure(ErrorKind.CANCELLED))

    async def _checkpoint_forever(self) -> None:
        while True:
            await self._has_runs.wait()
            await asyncio.sleep(
                max(CHECKPOINT_SECONDS, len(self._runs) * CHECKPOINT_SECONDS_PER_TURN)
            )
            lanes: dict[Access, dict[Recorder, Checkpoint]] = defaultdict(dict)
            for run in self._runs.values():
                if run.recorder and run.recorder.needs_checkpoint:
                    run.store_starts()
                    lanes[run.database][run.recorder] = run.recorder.offer_checkpoint()
            # Each is queued before anything is awaited, and in its turns' own lane, so that it
            # lands after their parts have begun and before they have ended.
            writes = [
                lane.write(lifecycle.checkpoint, list(offers.values()))
                for lane, offers in lanes.items()
            ]
            for write, offers in zip(writes, lanes.values(), strict=True):
                await _note_stored(write, offers)

    async def _drain(self, grace_seconds: float) -> None:
        all_done = asyncio.gather(*self._carrying, return_exceptions=True)
        all_done.add_done_callback(lambda _: self._out_of_grace.set())
        await set_within(self._out_of_grace, grace_seconds)
        for run in self._runs.values():
            run.interrupt(Failure(ErrorKind.RESTART, "The worker was shut down."))
        await asyncio.wait([all_done], timeout=LAST_WRITES_SECONDS)


async def _take(
    database: Access, claim: Callable[[], Lease | None], root_id: UUID | None
) -> tuple[Lease | None, Begun | None]:
    # If its first step fails, the turn is claimed alone, and meets that error under its lease.
    if root_id:
        try:
            begun = await database.write(claim_and_begin, root_id, claim)
            return (begun.lease, begun) if begun else (None, None)
        except Exception as error:
            logger.info("A turn of %s is claimed without its first step: %r", root_id, error)
    return await database.write(claim), None


async def _note_stored(
    write: asyncio.Future[set[UUID]], offers: dict[Recorder, Checkpoint]
) -> None:
    try:
        taken = await write
    except Exception:
        logger.exception("A checkpoint was not stored.")
        return
    for recorder, offer in offers.items():
        if offer.lease.turn_id in taken:
            recorder.checkpoint_stored()
