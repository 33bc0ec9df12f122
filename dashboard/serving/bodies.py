"""Daphne stores a request's whole body before Django sees it, so the limit is applied here.

This subclasses Daphne's request and reads two private fields of Twisted's channel.
`tests/ops/test_large_bodies.py` fails if either changes.
"""

import asyncio
from io import BytesIO
from typing import IO, Any

from channels.db import database_sync_to_async
from daphne.http_protocol import WebRequest
from django.conf import settings
from django.urls import reverse

from dashboard.access.roles import Role
from dashboard.live.logins import role_behind
from dashboard.pages.views import errors
from sessions_app import health, importing

# Twisted keeps a smaller body in memory, and a larger one in a temporary file.
IN_MEMORY_BYTES = 100_000
# Closing with bytes unread resets the connection, and the client might lose the refusal.
LINGER_SECONDS = 5


class BoundedRequest(WebRequest):  # type: ignore[misc]
    content: IO[bytes]
    # A large body, which the application reads from here. Daphne would queue it all in memory.
    spool: IO[bytes] | None = None

    def __init__(self, channel: Any, queued: object) -> None:
        # Twisted would read a whole form into memory, to parse it for nobody.
        super().__init__(channel, queued, parsePOSTFormSubmission=False)
        self._limit: int = settings.DATA_UPLOAD_MAX_MEMORY_SIZE
        self._received = 0
        self._is_refused = False
        self._login_check: asyncio.Future[None] | None = None

    def gotLength(self, length: int | None) -> None:
        super().gotLength(length)
        self._hold_to_limit(length or 0)

    def handleContentChunk(self, data: bytes) -> None:
        self._received += len(data)
        self._hold_to_limit(self._received)
        if self._is_refused:
            return
        try:
            self.content.write(data)
            self.content.flush()
        except OSError as error:
            self._refuse(507, f"The server cannot store this request: {error.strerror}.")

    def requestReceived(self, *request_line: bytes) -> None:
        if self._is_refused:
            self.channel.loseConnection()
            return
        if self._login_check:
            self._login_check.cancel()  # All of it is here, and Django checks the login too.
        if self._received >= IN_MEMORY_BYTES:
            self.spool, self.content = self.content, BytesIO()
            self.spool.seek(0)
        super().requestReceived(*request_line)

    def _hold_to_limit(self, size: int) -> None:
        if size <= self._limit or self._is_refused:
            return
        if not self._is_import():
            self._refuse(413, errors.TOO_LARGE)
        elif size > importing.MAX_UPLOAD_BYTES:
            gigabytes = importing.MAX_UPLOAD_BYTES // 1000**3
            self._refuse(413, f"That is too large: one import may have up to {gigabytes} GB.")
        else:
            self._limit = importing.MAX_UPLOAD_BYTES
            self.transport.pauseProducing()
            self._login_check = asyncio.ensure_future(self._go_on_for_an_operator())

    async def _go_on_for_an_operator(self) -> None:
        key = self.getCookie(settings.SESSION_COOKIE_NAME.encode()) or b""
        look_up = database_sync_to_async(role_behind, thread_sensitive=False)
        try:
            if await look_up(key.decode("latin-1")) not in (Role.OPERATOR, Role.ADMIN):
                self._refuse(413, "An import this large needs you signed in as an operator.")
        except Exception as error:
            self._refuse(503, health.cause_of(error) or "Your login could not be checked.")
        self.transport.resumeProducing()

    def _is_import(self) -> bool:
        return (self.channel._command, self._path()) == (b"POST", reverse("import"))

    def _path(self) -> str:
        return str(self.channel._path.partition(b"?")[0].decode("latin-1"))

    def _refuse(self, status: int, sentence: str) -> None:
        """Answers at once, and throws away whatever else arrives."""
        if self._is_refused or self.channel is None:
            return
        self._is_refused = True
        self.requestHeaders.removeHeader(b"Expect")
        is_htmx = self.requestHeaders.hasHeader(b"HX-Request")
        answer = errors.without_database(self._path(), is_htmx, sentence, status)
        answer["Content-Length"], answer["Connection"] = len(answer.content), "close"
        status_line = f"HTTP/1.1 {status} {answer.reason_phrase}\r\n"
        self.transport.write(status_line.encode() + answer.serialize())
        asyncio.get_running_loop().call_later(LINGER_SECONDS, self.transport.abortConnection)
