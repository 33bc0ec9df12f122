"""Runs the following of one folder, for as long as the folder is there and the claim holds."""

import asyncio
import atexit
import os
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import suppress
from pathlib import Path

from django.db import DatabaseError, InterfaceError, connection

from sessions_app.mirrors.sources import NoContact
from sessions_app.mirrors.transcripts.following import Follower
from sessions_app.mirrors.transcripts.noticing import Noticer
from sessions_app.mirrors.watching import watcher
from sessions_app.mirrors.watching.claim import Claim, State, off_loop

_EXIT_SECONDS = 2


async def follow(follower: Follower, claim: Claim, home: Path) -> None:
    """The beat is kept apart, so that storing a huge session does not let the claim lapse."""
    _require_folder(home)
    stopping = threading.Event()
    noticer = Noticer(follower.folder, stopping)
    work = [_start(noticer.run), _start(lambda: follower.run(noticer, stopping))]

    def end_at_exit() -> None:
        """Python cannot end cleanly while a thread is inside the library's native code."""
        stopping.set()
        wait(work, _EXIT_SECONDS)
        # The next process then need not wait for the claim to lapse.
        with suppress(DatabaseError, InterfaceError):
            claim.release(State.CONNECTING, "")

    atexit.register(end_at_exit)
    awaited = list(map(asyncio.wrap_future, work))
    try:
        while True:
            await off_loop(claim.confirm_contact, follower.open_sessions, **follower.facts)
            ended, _ = await asyncio.wait(
                awaited, timeout=watcher.slow_beat_seconds(), return_when=asyncio.FIRST_COMPLETED
            )
            for each in ended:
                each.result()
            if ended:
                await asyncio.Event().wait()  # The process is ending.
            _require_folder(home)
    finally:
        stopping.set()
        await asyncio.gather(*awaited, return_exceptions=True)
        atexit.unregister(end_at_exit)


def _start(job: Callable[[], None]) -> Future[None]:
    """In a daemon thread: an executor's would keep the process from ever ending."""
    outcome: Future[None] = Future()
    outcome.set_running_or_notify_cancel()

    def run() -> None:
        try:
            job()
        except Exception as error:
            connection.close()
            outcome.set_exception(error)
        else:
            connection.close()
            outcome.set_result(None)

    threading.Thread(target=run, name="watcher", daemon=True).start()
    return outcome


def _require_folder(home: Path) -> None:
    try:
        os.scandir(home).close()
    except PermissionError as error:
        raise NoContact(State.UNAUTHORIZED, str(error)) from None
    except OSError as error:
        raise NoContact(State.UNREACHABLE, str(error)) from None
