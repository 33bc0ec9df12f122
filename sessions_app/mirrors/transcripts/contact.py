"""Runs the following of one folder, for as long as the folder is there and the claim holds."""

import asyncio
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from django.db import connection

from sessions_app.mirrors.sources import NoContact
from sessions_app.mirrors.transcripts.following import Follower
from sessions_app.mirrors.transcripts.noticing import Noticer
from sessions_app.mirrors.watching import watcher
from sessions_app.mirrors.watching.claim import Claim, State, off_loop


async def follow(follower: Follower, claim: Claim, home: Path) -> None:
    """The beat has its own thread, so that storing a huge session does not let the claim lapse."""
    _require_folder(home)
    stopping, loop = threading.Event(), asyncio.get_running_loop()
    noticer = Noticer(follower.folder, stopping)
    threads = ThreadPoolExecutor(2, "watcher")
    work = [
        loop.run_in_executor(threads, noticer.run),
        loop.run_in_executor(threads, _run, follower, noticer, stopping),
    ]
    try:
        while True:
            await off_loop(claim.confirm_contact, follower.open_sessions, **follower.facts)
            ended, _ = await asyncio.wait(
                work, timeout=watcher.beat_seconds(), return_when=asyncio.FIRST_COMPLETED
            )
            for each in ended:
                each.result()
            _require_folder(home)
    finally:
        stopping.set()
        await asyncio.gather(*work, return_exceptions=True)
        threads.shutdown()


def _run(follower: Follower, noticer: Noticer, stopping: threading.Event) -> None:
    try:
        follower.run(noticer, stopping)
    finally:
        connection.close()


def _require_folder(home: Path) -> None:
    try:
        os.scandir(home).close()
    except PermissionError as error:
        raise NoContact(State.UNAUTHORIZED, str(error)) from None
    except OSError as error:
        raise NoContact(State.UNREACHABLE, str(error)) from None
