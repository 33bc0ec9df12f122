"""A session's sandbox, asked for from the event loop. One without a sandbox costs no thread."""

import asyncio

from sessions_app import sandbox
from sessions_app.models import Session
from sessions_app.tools.sandbox.bounds import Bounds
from sessions_app.vocabulary import Sandbox


async def bounds_for(session: Session) -> Bounds | None:
    if session.sandbox == Sandbox.OFF:
        return None
    return await asyncio.to_thread(sandbox.bounds_for, session)


async def require(session: Session) -> None:
    """Raises the refusal that ends the turn, if this worker cannot hold the sandbox."""
    if session.sandbox != Sandbox.OFF:
        await asyncio.to_thread(sandbox.require, session)
