"""Renews a worker's leases apart from its work, and notices turns that were stopped or taken."""

import logging
import threading
import time
from collections.abc import Callable
from functools import partial
from uuid import UUID

from django.conf import settings
from django.db import connection

from sessions_app import lifecycle, outage, sql
from sessions_app.lifecycle import Lease
from sessions_app.models import Turn
from workers.database import Database

logger = logging.getLogger(__name__)

# Stop is read from the rows, so it works as fast with Redis away.
POLL_SECONDS = 0.1
BEATS_PER_LEASE = 5
_GOING = "WHERE state = 'running' AND worker_id = %s AND NOT stop_requested"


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
        self._stopping = False
        self._woken = threading.Event()

    def wake(self) -> None:
        """With no lease to watch it sleeps from beat to beat, so it is told of the first."""
        self._woken.set()

    def stop(self) -> None:
        self._stopping = True
        self._woken.set()
        self.join(timeout=2)

    def run(self) -> None:
        beat_seconds = settings.TURNWATCH.runner.lease_seconds / BEATS_PER_LEASE
        # The wall clock, which unlike the monotonic one counts the time that a laptop slept.
        last_beat = 0.0
        while not self._stopping:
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
            until_beat = beat_seconds - abs(time.time() - last_beat)
            is_idle = not self._leases() and until_beat > 0
            self._woken.wait(until_beat if is_idle else min(POLL_SECONDS, beat_seconds))
            self._woken.clear()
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
        # With a thousand turns, a sum is far cheaper than their rows. If one turn's end and
        # another's start should cancel out in it, the next look sees the end.
        (tally,) = sql.rows(
            f"SELECT count(*), sum(fence) FROM sessions_app_turn {_GOING}", self._worker_id
        )
        if tally == (len(leases), sum(lease.fence for lease in leases)):
            return
        fences = dict(sql.values(Turn, ("id", "fence"), _GOING, self._worker_id))
        for lease in leases:
            if fences.get(lease.turn_id) != lease.fence:
                self._on_ended(lease)
