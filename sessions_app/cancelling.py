"""Ways to wait that never lose a cancellation, for loops that end only by one."""

import asyncio
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any, TypeVar

T = TypeVar("T")


async def one_try(work: Coroutine[Any, Any, T]) -> T:
    """Raises CancelledError if the caller was cancelled meanwhile, however the work ended.

    A TaskGroup that is already failing drops a cancellation, and so does a clean-up that raises.
    The work gets a task of its own, since a failed TaskGroup also marks its task as cancelled.
    """
    caller = asyncio.current_task()
    assert caller
    try:
        return await asyncio.create_task(work)
    finally:
        if caller.cancelling():
            raise asyncio.CancelledError


async def set_within(event: asyncio.Event, seconds: float) -> bool:
    """Python 3.11's `asyncio.wait_for` drops a cancellation that comes together with the event."""
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
    return event.is_set()
