"""Runs the step that makes a session's clone."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from threading import Event

from django.db import connection

from sessions_app.models import Session
from sessions_app.refusals import Refused
from sessions_app.review import cloning
from sessions_app.values import ToolResult


async def run(root: Session) -> ToolResult:
    cancelled = Event()
    # The loop's own pool is small, and a large repository takes minutes.
    thread = ThreadPoolExecutor(1, "prepare")
    try:
        return await asyncio.get_running_loop().run_in_executor(thread, _prepare, root, cancelled)
    finally:
        cancelled.set()
        thread.shutdown(wait=False)


def _prepare(root: Session, cancelled: Event) -> ToolResult:
    try:
        return ToolResult(True, cloning.prepare(root, cancelled), "Ready")
    except Refused as refusal:
        return ToolResult(False, str(refusal), "not prepared")
    finally:
        connection.close()
