"""Work that many readers in one process share: it starts with the first and ends with the last."""

import asyncio
import contextvars
import logging
from collections.abc import Callable, Hashable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import Any, Generic, Protocol, TypeVar

from django.db import DatabaseError, InterfaceError, connection

logger = logging.getLogger(__name__)

RETRY_SECONDS = 0.5
# However many pages are open, they use one database connection per thread here. Each kind of work
# has its own queue, so that text never waits for a page, nor a session's page for a long list.
QUICK = ThreadPoolExecutor(1, "live-reads")
SESSION_PAGES = ThreadPoolExecutor(1, "live-sessions")
LIST_PAGES = ThreadPoolExecutor(1, "live-lists")
# These only wait for Markdown, so that one slow text holds up no queue above.
FORMATTING = ThreadPoolExecutor(8, "live-formatting")


class Runnable(Protocol):
    async def run(self) -> None: ...


Work = TypeVar("Work", bound=Runnable)
Result = TypeVar("Result")


class Broken(Exception):
    """Shared work ended while it was in use. The log has the cause."""


class _Use:
    def __init__(self, task: asyncio.Task[None]) -> None:
        self.task = task
        self.users: list[asyncio.Task[Any]] = []
        self.is_broken = False


class Shared(Generic[Work]):
    def __init__(self) -> None:
        self.running: dict[Hashable, Work] = {}
        self._uses: dict[Hashable, _Use] = {}

    @contextmanager
    def use(self, key: Hashable, create: Callable[[], Work]) -> Iterator[Work]:
        """If the work raises, every block that uses it ends in `Broken`, and the next starts anew.

        Nobody is left waiting on work that is dead, and no half-changed state is used again.
        """
        if key not in self.running:
            self._start(key, create())
        use, user = self._uses[key], asyncio.current_task()
        assert user
        use.users.append(user)
        try:
            yield self.running[key]
        except asyncio.CancelledError:
            if use.is_broken and not user.uncancel():
                raise Broken from None
            raise
        finally:
            use.users.remove(user)
            if not use.users and not use.is_broken:
                del self._uses[key], self.running[key]
                use.task.cancel()

    def _start(self, key: Hashable, work: Work) -> None:
        # It outlives the request that started it, so it takes none of that request's context.
        use = _Use(asyncio.create_task(work.run(), context=contextvars.Context()))
        self.running[key], self._uses[key] = work, use
        use.task.add_done_callback(partial(self._ended, key, use))

    def _ended(self, key: Hashable, use: _Use, task: asyncio.Task[None]) -> None:
        error = None if task.cancelled() else task.exception()
        if error and not isinstance(error, Broken):
            logger.error("Live updates failed, and start again.", exc_info=error)
        if use.users:
            use.is_broken = True
            del self._uses[key], self.running[key]
            for user in use.users:
                user.cancel()


async def read(query: Callable[[], Result], lane: Executor = QUICK) -> Result:
    """Run `query` off the event loop, for as many times as it takes to get an answer.

    Pages hear nothing meanwhile, which is how they know that they are no longer live.
    """
    while True:
        try:
            return await asyncio.get_running_loop().run_in_executor(lane, _run, query)
        except (DatabaseError, InterfaceError) as error:
            logger.warning("Live updates cannot reach the database: %s", error)
            await asyncio.sleep(RETRY_SECONDS)


def _run(query: Callable[[], Result]) -> Result:
    try:
        return query()
    finally:
        # A server's connection goes back to its pool. SQLite's is a file, and costly to reopen.
        if connection.vendor != "sqlite" or connection.errors_occurred:
            connection.close()
