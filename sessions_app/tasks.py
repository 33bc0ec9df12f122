"""Asks the workers, by task name, to look at a turn. The sweeper asks again if this is lost."""

import atexit
import logging
import queue
import threading
from contextlib import suppress
from functools import cache
from uuid import UUID

from django.conf import settings

logger = logging.getLogger(__name__)

RUN_TURN = "turnwatch.run_turn"
QUEUE = "turnwatch"


def enqueue(turn_id: UUID) -> None:
    """Returns at once, also while Redis is away."""
    with suppress(queue.Full):
        _outbox().put_nowait(turn_id)


@cache
def _outbox() -> queue.Queue[UUID]:
    outbox: queue.Queue[UUID] = queue.Queue(maxsize=10_000)
    threading.Thread(target=_send_forever, args=[outbox], name="enqueue", daemon=True).start()
    atexit.register(_linger, outbox)
    return outbox


def _send_forever(outbox: queue.Queue[UUID]) -> None:
    from celery import Celery  # Slow to import, and commands that only read never need it.

    app = Celery(broker=settings.CELERY_BROKER_URL, set_as_current=False, fixups=[])
    app.conf.broker_transport_options = {
        "socket_timeout": 2,
        "socket_connect_timeout": 2,
        "max_retries": 0,
    }
    while True:
        turn_id = outbox.get()
        try:
            app.send_task(RUN_TURN, [str(turn_id)], queue=QUEUE, retry=False, ignore_result=True)
        except Exception as error:
            logger.debug("Turn %s waits for the sweeper: %s", turn_id, error)
        finally:
            outbox.task_done()


def _linger(outbox: queue.Queue[UUID]) -> None:
    with outbox.all_tasks_done:
        outbox.all_tasks_done.wait_for(lambda: not outbox.unfinished_tasks, timeout=2)
