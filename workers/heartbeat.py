"""Renews a worker's leases apart from its work, and notices turns that were stopped or taken."""

import logging
import threading
import time
from collections.abc import Callable
from functools import partial
from uuid import UUID

from django.conf import settings
from django.db import connection

from sessions_app import lifecycle, outage
from sessions_app.lifecycle import Lease
from sessions_app.models import Turn
from sessions_app.vocabulary import TurnState
from workers.database import Database

logger = logging.getLogger(__name__)

# Stop is read from the rows, so it works as fast with Redis away.
POLL_SECONDS = 0.1
BEATS_PER_LEASE = 5


class Heartbeat(threading.Thread):
    def __init__(
        self,
        worker_id: UUID,
        database: Database,
        leases: Callable[[], list[Lease]],
        on_ended: Callable[[Lease], object],
    ) -> None:
        super().__init__(name="heartbeat", daemon=True)
        self.draining = False
        self._worker_id = worker_id
        self._database = database
        self._leases = leases
        self._on_ended = on_ended
        self._stopping = threading.Event()

    def stop(self) -> None:
        self._stopping.set()
        self.join(timeout=2)

    def run(self) -> None:
        beat_seconds = settings.TURNWATCH.runner.lease_seconds / BEATS_PER_LEASE
        # The wall clock, which unlike the monotonic one counts the time that a laptop slept.
        last_beat = 0.0
        while not self._stopping.wait(min(POLL_SECONDS, beat_seconds)):
            try:
                if abs((now := time.time()) - last_beat) >= beat_seconds:
                    self._beat()
                    last_beat = now
                self._notice_ended_turns()
            except outage.ERRORS as error:
                logger.warning("The heartbeat cannot reach the database: %s", error)
                outage.reconnect()
            except Exception:
                logger.exception("A heartbeat failed.")
        connection.close()

    def _beat(self) -> None:
        renew = partial(lifecycle.renew, self._worker_id, self._leases(), self.draining)
        if connection.vendor == "sqlite":
            # SQLite's lock is not fair, and our own busy writer could starve us out of it.
            self._database.submit(renew, urgent=True).result()
        else:
            renew()

    def _notice_ended_turns(self) -> None:
        leases = self._leases()
        if not leases:
            return
        going = Turn.objects.filter(
            state=TurnState.RUNNING, worker_id=self._worker_id, stop_requested=False
        )
        fences = dict(going.values_list("pk", "fence"))
        for lease in leases:
            if fences.get(lease.turn_id) != lease.fence:
                self._on_ended(lease)
