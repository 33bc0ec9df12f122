"""One open page, as the server sees it."""

import asyncio
import json
import time
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from dashboard.live.rooms import Room

# Daphne buffers whatever a socket does not take, so a tab must show that it keeps up: it echoes
# each ping's count. One that falls this far behind is closed, and catches up when it reconnects.
MAX_UNREAD_CHARACTERS = 2_000_000
PING_EVERY_CHARACTERS = 100_000

# Daphne lets an application close only with codes of its own.
SERVER_ERROR = 4011
TOO_SLOW = 4013
# The page loads again: its login ended, its role changed, or its session is gone or rewritten.
RELOAD = 4000


encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


class Tab:
    def __init__(self) -> None:
        # Frames, and last of all perhaps a code to close with.
        self.outbox: asyncio.Queue[str | int] = asyncio.Queue()
        self.is_closed = False
        self.rooms: set[Room] = set()
        self._sent = self._pinged = self._read = self._largest = 0

    def send(self, frame: str) -> None:
        # One frame may be larger than the allowance, and would then close every tab that joins.
        if self._sent - self._read > MAX_UNREAD_CHARACTERS + self._largest:
            self.close(TOO_SLOW)
        if self.is_closed:
            return
        self.outbox.put_nowait(frame)
        self._sent += len(frame)
        self._largest = max(self._largest, len(frame))
        if self._sent - self._pinged > PING_EVERY_CHARACTERS:
            self.ping()

    def ping(self) -> None:
        """Also tells the page that it is still live, and the time on the server's clock."""
        if not self.is_closed:
            self._pinged = self._sent
            self.outbox.put_nowait(encode({"ping": self._sent, "now": int(time.time() * 1000)}))

    def has_read(self, count: int) -> None:
        self._read = max(self._read, min(count, self._pinged))

    def close(self, code: int) -> None:
        if not self.is_closed:
            self.is_closed = True
            self.outbox.put_nowait(code)
