"""Keeps a few requests' threads, each with its connection to SQLite, for the requests that follow.

Django would start a thread for each request, and open the database anew in it. That costs as much
as a short request's own work, since SQLite reads the whole schema and starts with no cache.
"""

import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from asgiref.sync import ThreadSensitiveContext
from django.core.signals import request_started
from django.db import connection, connections

from dashboard.api.stream import Application, Message, Receive, Send

MAX_SPARE_THREADS = 8

_opened = threading.local()


def with_kept_threads(django: Application) -> Application:
    """A request still has its thread to itself, and never waits for one."""
    spare: list[ThreadPoolExecutor] = []
    request_started.connect(_let_go_of_a_moved_file)

    async def application(scope: Message, receive: Receive, send: Send) -> None:
        thread = spare.pop() if spare else ThreadPoolExecutor(1, "request")
        is_free = False
        try:
            async with ThreadSensitiveContext(executor=thread):
                await django(scope, receive, send)
            is_free = True  # After an exception its view may still be running.
        finally:
            if is_free and len(spare) < MAX_SPARE_THREADS:
                spare.append(thread)
            else:
                thread.submit(connections.close_all)
                thread.shutdown(wait=False)

    return application


def _let_go_of_a_moved_file(**_: Any) -> None:
    """An open connection would go on using a database that was deleted or replaced."""
    if connection.vendor != "sqlite":
        return
    try:
        file = Path(connection.settings_dict["NAME"]).stat().st_ino
    except OSError:
        file = None
    if file is None or file != getattr(_opened, "file", file):
        connection.close()
    _opened.file = file
