"""Keeps a source following one `[[watch]]` entry, in whichever process holds the claim to it."""

import asyncio
import logging
import threading

from django.db import DatabaseError, InterfaceError

from sessions_app.cancelling import one_try
from sessions_app.config.schema import Watch
from sessions_app.mirrors import sources
from sessions_app.mirrors.sources import NoContact
from sessions_app.mirrors.watching.claim import Claim, ClaimLost, State, off_loop
from sessions_app.models.process import lease_length

logger = logging.getLogger(__name__)


def run(watch: Watch, stopping: threading.Event) -> None:
    asyncio.run(_until_stopped(watch, stopping))


def beat_seconds() -> float:
    return min(2.0, lease_length().total_seconds() / 5)


def slow_beat_seconds() -> float:
    """Enough to keep a claim, or to wait for one. Each beat opens the database anew."""
    return min(3 * beat_seconds(), lease_length().total_seconds() / 5)


async def _until_stopped(watch: Watch, stopping: threading.Event) -> None:
    claim = Claim(watch.name)
    watching = asyncio.create_task(_keep_watching(watch, claim))
    # A daemon, since a process may end without ever setting the event.
    loop, stopped = asyncio.get_running_loop(), asyncio.Event()

    def pass_on() -> None:
        stopping.wait()
        loop.call_soon_threadsafe(stopped.set)

    threading.Thread(target=pass_on, name="watcher-stop", daemon=True).start()
    await stopped.wait()
    watching.cancel()
    await asyncio.wait([watching])
    await off_loop(claim.release, State.CONNECTING, "")


async def _keep_watching(watch: Watch, claim: Claim) -> None:
    while True:
        pause = beat_seconds()
        try:
            if server := await off_loop(claim.take):
                lost = await one_try(_watch_once(watch, claim, server.caught_up_to))
                if (lost.state, str(lost)) != (server.state, server.cause):
                    logger.warning("No contact with %s on %s: %s", watch.kind, watch.name, lost)
                await off_loop(claim.release, lost.state, str(lost))
            else:
                pause = slow_beat_seconds()
        except (DatabaseError, InterfaceError) as error:
            logger.warning("The watcher of %s cannot reach the database: %s", watch.name, error)
        except Exception:
            logger.exception("The watcher of %s failed, and starts again.", watch.name)
        await asyncio.sleep(pause)


async def _watch_once(watch: Watch, claim: Claim, caught_up_to: int | None) -> NoContact:
    """Returns why contact ended."""
    try:
        await sources.registry()[watch.kind].follow(watch, claim, caught_up_to)
    except NoContact as lost:
        return lost
    except ClaimLost:
        pass
    return NoContact(State.CONNECTING, "Another process took over.")
