"""The threads that every web and worker process runs beside its own work."""

import threading
from collections.abc import Callable
from functools import cache, partial

from django.conf import settings

from sessions_app import sweeper

stopping = threading.Event()


@cache
def start() -> None:
    _spawn("sweeper", sweeper.run)
    for hook in settings.TURNWATCH.webhooks:
        from sessions_app.webhooks import sending  # Its HTTP client is large, and often unused.

        _spawn("webhooks", partial(sending.run, hook))
    for watch in settings.TURNWATCH.watch:
        from sessions_app.mirrors.watching import watcher

        _spawn("watcher", partial(watcher.run, watch))


def _spawn(name: str, run: Callable[[threading.Event], None]) -> None:
    threading.Thread(target=run, args=[stopping], name=name, daemon=True).start()
