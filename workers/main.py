"""The worker process: a Celery consumer in front of an `Engine`."""

import gc
import logging
import os
import signal
import sys
import threading
from types import FrameType
from typing import Any
from uuid import UUID

from celery import Celery, bootsteps
from celery.worker import state as celery_state
from django.conf import settings

from sessions_app import background, tasks
from sessions_app.doorbell import doorbell
from sessions_app.files import finishing
from workers.engine import Engine

logger = logging.getLogger(__name__)

DEFAULT_CONCURRENCY = 64
# How long one request for a task waits in Redis. A task ends the wait at once.
LONG_POLL_SECONDS = 5
# More than a round of a thousand streams keeps alive. With Python's own 700 those objects grow old
# within the round, and bring on full collections that stop every stream.
OBJECTS_PER_COLLECTION = 10_000


def run(concurrency: int | None = None, owner: str = "") -> None:
    """Blocks until a signal ends the process. Only SIGTERM gives turns their grace."""
    slots = concurrency or DEFAULT_CONCURRENCY
    gc.set_threshold(OBJECTS_PER_COLLECTION)
    engine = Engine(slots, owner)
    background.start()
    finishing.start()
    leaving = threading.Thread(target=_leave, args=[engine], name="leave")

    def on_signal(number: int, _: FrameType | None) -> None:
        if number != signal.SIGTERM:
            engine.end_grace()
        if celery_state.should_stop is None:
            celery_state.should_stop = 0
            leaving.start()

    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGQUIT):
        signal.signal(number, on_signal)
    logger.info("Worker %s is ready, with %d slots.", engine.worker, slots)
    controller = _celery_app(engine).WorkController(
        pool_cls="threads",
        concurrency=slots,
        queues=[tasks.QUEUE],
        hostname=f"turnwatch@{engine.worker.pk}",
        without_gossip=True,
        without_mingle=True,
        without_heartbeat=True,
    )
    controller.start()
    if not leaving.is_alive():
        logger.error("The Celery consumer stopped by itself.")
        _leave(engine, exit_code=1)
    leaving.join()


class _PutNothingBack(bootsteps.StartStopStep):  # type: ignore[misc]
    """Or kombu, on losing Redis, dumps the tasks that it holds into a file that nobody removes."""

    requires = ("celery.worker.consumer.tasks:Tasks",)

    def start(self, consumer: Any) -> None:
        consumer.task_consumer.channel.do_restore = False


def _celery_app(engine: Engine) -> Celery:
    app = Celery("turnwatch", broker=settings.CELERY_BROKER_URL, fixups=[])
    app.conf.update(
        # Early ack: the claim in the database is what makes a turn run once, not the broker.
        task_acks_late=False,
        task_ignore_result=True,
        task_default_queue=tasks.QUEUE,
        worker_prefetch_multiplier=1,
        worker_enable_remote_control=False,
        broker_connection_retry_on_startup=True,
        broker_connection_max_retries=None,
        broker_channel_error_retry=True,
        # A task that dies with its worker is sent again by a sweeper, so Redis need keep no copy.
        broker_transport_options={"ack_emulation": False, "polling_interval": LONG_POLL_SECONDS},
    )
    app.steps["consumer"].add(_PutNothingBack)

    def run_turn(turn_id: str) -> None:
        engine.run_turn(UUID(turn_id)).result()

    def play_demo(actor: str) -> None:
        from workers.demo import director  # It brings in the lab, which only the demo needs.

        director.play(actor)

    def try_settings(question: str) -> None:
        from workers import trials

        trials.serve(question)

    app.task(try_settings, name=tasks.TRY_SETTINGS)
    app.task(run_turn, name=tasks.RUN_TURN)
    app.task(play_demo, name=tasks.PLAY_DEMO)
    return app


def _leave(engine: Engine, exit_code: int = 0) -> None:
    try:
        engine.drain(settings.TURNWATCH.runner.shutdown_grace_seconds).result()
        engine.close()
        tasks.flush()
        doorbell().flush()
    finally:
        sys.stderr.flush()
        # Celery's own shutdown waits for Redis, which may be the very thing that is gone.
        os._exit(exit_code)
