"""The threads that every web and worker process runs beside its own work."""

import threading
from collections.abc import Callable
from functools import cache

from sessions_app import sweeper

stopping = threading.Event()


@cache
def start() -> None:
    _spawn("sweeper", sweeper.run)


def _spawn(name: str, run: Callable[[threading.Event], None]) -> None:
    threading.Thread(target=run, args=[stopping], name=name, daemon=True).start()
