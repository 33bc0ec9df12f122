"""Work that many readers in one process share: it starts with the first and ends with the last."""

import asyncio
import contextvars
import logging
from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Generic, Protocol, TypeVar

from django.db import DatabaseError, InterfaceError, connection

logger = logging.getLogger(__name__)

RETRY_SECONDS = 0.5
# However many pages are open, they use one database connection per thread here. Each kind of work
# has its own queue, so that text never waits for a page, nor a session's page for a long list.
QUICK = ThreadPoolExecutor(1, "live-reads")
SESSION_PAGES = ThreadPoolExecutor(1, "live-sessions")
LIST_PAGES = ThreadPoolExecutor(1, "live-lists")


class Runnable(Protocol):
    async def run(self) -> None: ...


Work = TypeVar("Work", bound=Runnable)
Result = TypeVar("Result")


class Shared(Generic[Work]):
    def __init__(self) -> None:
        self.running: dict[Hashable, Work] = {}
        self._tasks: dict[Hashable, asyncio.Task[None]] = {}
        self._users: Counter[Hashable] = Counter()

    @contextmanager
    def use(self, key: Hashable, create: Callable[[], Work]) -> Iterator[Work]:
        if key not in self.running:
            work = self.running[key] = create()
            # It outlives the request that started it, so it takes none of that request's context.
            self._tasks[key] = asyncio.create_task(work.run(), context=contextvars.Context())
        self._users[key] += 1
        try:
            yield self.running[key]
        finally:
            self._users[key] -= 1
            if not self._users[key]:
                del self._users[key], self.running[key]
                self._tasks.pop(key).cancel()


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
