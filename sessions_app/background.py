"""The threads that every web and worker process runs beside its own work."""

import logging
import threading
from collections.abc import Callable
from functools import cache, partial

from django.conf import settings

from sessions_app import scratch, sweeper
from sessions_app.config.schema import Config
from sessions_app.setup import reloading

logger = logging.getLogger(__name__)

stopping = threading.Event()
Job = Callable[[threading.Event], None]


@cache
def start() -> None:
    scratch.clear_abandoned()
    _spawn("sweeper", sweeper.run, stopping)
    _spawn("settings", follow_the_settings, stopping)


def follow_the_settings(until: threading.Event) -> None:
    """Keeps one thread for each webhook and watch. One whose entry is the same is left alone."""
    running: dict[str, threading.Event] = {}
    while not until.is_set():
        try:
            reloading.catch_up()
            wanted = _jobs(settings.TURNWATCH)
            for entry in running.keys() - wanted.keys():
                running.pop(entry).set()
            for entry in wanted.keys() - running.keys():
                running[entry] = threading.Event()
                _spawn(*wanted[entry], running[entry])
        except Exception:
            logger.exception("The settings could not be followed.")
        until.wait(reloading.POLL_SECONDS)
    for stop in running.values():
        stop.set()


def _jobs(config: Config) -> dict[str, tuple[str, Job]]:
    jobs: dict[str, tuple[str, Job]] = {}
    for hook in config.webhooks:
        from sessions_app.webhooks import sending  # Its HTTP client is large, and often unused.

        jobs[repr(hook)] = ("webhooks", partial(sending.run, hook))
    for watch in config.watch:
        from sessions_app.mirrors.watching import watcher

        jobs[repr(watch)] = ("watcher", partial(watcher.run, watch))
    return jobs


def _spawn(name: str, run: Job, stop: threading.Event) -> None:
    threading.Thread(target=run, args=[stop], name=name, daemon=True).start()
