"""Asks the workers, by task name, to look at a turn. The sweeper asks again if this is lost."""

import atexit
import heapq
import logging
import threading
import time
from uuid import UUID

from django.conf import settings

from sessions_app.singleton import singleton

logger = logging.getLogger(__name__)

RUN_TURN = "turnwatch.run_turn"
PLAY_DEMO = "turnwatch.play_demo"
TRY_SETTINGS = "turnwatch.try_settings"
QUEUE = "turnwatch"
FLUSH_SECONDS = 10


def enqueue(turn_id: UUID, delay: float = 0) -> None:
    """Returns at once, also while Redis is away."""
    send(RUN_TURN, str(turn_id), delay)


def send(task: str, argument: str, delay: float = 0) -> None:
    _outbox().add(task, argument, delay)


def flush() -> None:
    """For a process that is about to exit."""
    _outbox().flush()


class _Outbox:
    """Delays are kept here, not as Celery ETAs, which Redis may deliver twice."""

    def __init__(self) -> None:
        self._waiting: list[tuple[float, str, str]] = []
        self._sending = False
        self._condition = threading.Condition()
        threading.Thread(target=self._run, name="enqueue", daemon=True).start()
        atexit.register(self.flush)

    def add(self, task: str, argument: str, delay: float) -> None:
        with self._condition:
            heapq.heappush(self._waiting, (time.monotonic() + delay, task, argument))
            self._condition.notify_all()

    def flush(self) -> None:
        with self._condition:
            self._condition.wait_for(
                lambda: not self._sending and self._wait() != 0, timeout=FLUSH_SECONDS
            )

    def _wait(self) -> float | None:
        return max(0, self._waiting[0][0] - time.monotonic()) if self._waiting else None

    def _next(self) -> tuple[str, str]:
        with self._condition:
            self._sending = False
            self._condition.notify_all()
            while (wait := self._wait()) != 0:
                self._condition.wait(wait)
            self._sending = True
            return heapq.heappop(self._waiting)[1:]

    def _run(self) -> None:
        from celery import Celery  # Slow to import, and commands that only read never need it.

        app = Celery(broker=settings.CELERY_BROKER_URL, set_as_current=False, fixups=[])
        app.conf.broker_transport_options = {
            "socket_timeout": 2,
            "socket_connect_timeout": 2,
            "max_retries": 0,
        }
        while True:
            task, argument = self._next()
            try:
                app.send_task(task, [argument], queue=QUEUE, retry=False, ignore_result=True)
            except Exception as error:
                logger.debug("%s(%s) was not sent: %s", task, argument, error)


_outbox = singleton(_Outbox)
