"""`turnwatch run --server`: starts and follows a session on another Turnwatch, by its API."""

import asyncio
import json
import os
import secrets
import time
from contextlib import suppress
from typing import Any, Self, TypeVar
from urllib.parse import urlencode, urlsplit
from uuid import UUID

import aiohttp
import msgspec

from dashboard.terminal import approvals, ending, narration
from dashboard.terminal.approvals import Wait
from dashboard.terminal.progress import Progress
from dashboard.terminal.screen import Screen, harmless
from sessions_app import outbound
from sessions_app.refusals import NotFound, Refused

TOKEN_VARIABLE = "TURNWATCH_TOKEN"
POLL_SECONDS = 0.5
REQUEST_SECONDS = 60
# A session outlives a restart of its server, and so should the command that follows it.
OUTAGE_SECONDS = 300

Answer = TypeVar("Answer")


class Away(Refused):
    """The server did not answer, or a proxy answered for it."""


class _Created(msgspec.Struct):
    id: UUID
    warnings: list[str] = []


class _Default(msgspec.Struct):
    model: str


class _Error(msgspec.Struct):
    detail: str


class Server:
    def __init__(self, url: str, token: str) -> None:
        self.url = url.rstrip("/").removesuffix("/api/v1")
        self._token = token

    @classmethod
    def at(cls, url: str) -> Self:
        if not _is_plain_address(url):
            raise Refused("--server takes an address such as https://turnwatch.example.com.")
        token = os.environ.get(TOKEN_VARIABLE, "").strip()
        if not (token and token.isascii() and token.isprintable()):
            advice = "Make one there, under Account and tokens."
            raise Refused(f"Set {TOKEN_VARIABLE} to an operator's API token. {advice}")
        return cls(url, token)

    async def ask(self, path: str, shape: type[Answer], body: Any = None, key: str = "") -> Answer:
        """A GET, unless it has a body."""
        headers = {"Authorization": f"Bearer {self._token}", "Content-Type": "application/json"}
        try:
            async with asyncio.timeout(REQUEST_SECONDS), outbound.client_session() as client:
                response = await client.request(
                    "GET" if body is None else "POST",
                    f"{self.url}/api/v1{path}",
                    data=None if body is None else json.dumps(body),
                    headers=headers | ({"Idempotency-Key": key} if key else {}),
                    allow_redirects=False,
                )
                content = await response.read()
        except (aiohttp.ClientError, TimeoutError) as error:
            raise Away(f"{self.url} cannot be reached: {str(error) or 'it is silent'}.") from None
        with suppress(msgspec.DecodeError):
            if response.status < 300:
                return msgspec.json.decode(content, type=shape)
            raise _refusal(response.status, msgspec.json.decode(content, type=_Error).detail)
        if elsewhere := response.headers.get("Location"):
            raise Refused(harmless(f"{self.url} leads to {elsewhere}. Give its final address."))
        stranger = f"{self.url} answered with status {response.status}, and not as Turnwatch does."
        raise Away(stranger) if response.status >= 500 else Refused(stranger)


class RemoteRun:
    def __init__(self, server: Server, screen: Screen, fields: dict[str, Any]) -> None:
        self._server, self._screen, self._fields = server, screen, fields
        self._key = secrets.token_urlsafe(16)
        self._path = ""
        self._last: Progress | None = None

    @property
    def result(self) -> dict[str, Any] | None:
        return self._last.result if self._last else None

    async def follow(self) -> ending.Ending:
        for warning in await self._create():
            self._screen.remark(warning, "yellow")
        try:
            first = await self._look(0)
            self._screen.remark(f"Session {first.url}")
            asking = approvals.attend_to(self._waits, self._decide, first.url, self._screen)
            helper = asyncio.create_task(asking)
            try:
                return await self._narrate(first)
            finally:
                helper.cancel()
        except NotFound:
            return ending.DELETED

    async def stop(self) -> None:
        """The session may have been made although its answer never came. The key finds it."""
        if not self._path:
            await self._create()
        await self._server.ask(f"{self._path}/cancel", dict, {})
        self._last = await self._look(self._last.after if self._last else 0)
        while self._last.has_more:
            self._last = await self._look(self._last.after)

    async def _create(self) -> list[str]:
        if "model" not in self._fields:
            query = urlencode({"profile": self._fields.get("profile", "")}, errors="replace")
            default = await self._server.ask(f"/default-model?{query}", _Default)
            self._fields["model"] = default.model
        created = await self._server.ask("/sessions", _Created, self._fields, self._key)
        self._path = f"/sessions/{created.id}"
        return created.warnings

    async def _narrate(self, progress: Progress) -> ending.Ending:
        while True:
            for line in progress.lines:
                if line.style == narration.REPLY:
                    self._screen.reply(line.text)
                    self._screen.end_line()
                else:
                    self._screen.remark(line.text, line.style)
            if progress.ending:
                self._last = progress
                return progress.ending
            if not progress.has_worker and (not self._last or self._last.has_worker):
                self._screen.remark(narration.NO_WORKER, "yellow")
            self._last = progress
            await asyncio.sleep(0 if progress.has_more else POLL_SECONDS)
            progress = await self._look(progress.after)

    async def _look(self, after: int) -> Progress:
        away_since = None
        while True:
            try:
                return await self._server.ask(f"{self._path}/progress?after={after}", Progress)
            except Away as away:
                if away_since is None:
                    away_since = time.monotonic()
                    self._screen.remark(f"{away} Trying again.", "yellow")
                elif time.monotonic() - away_since > OUTAGE_SECONDS:
                    page = f"{self._server.url}{self._path}/"
                    raise Refused(f"{away} The session was not stopped: {page}") from None
            await asyncio.sleep(POLL_SECONDS)

    async def _waits(self) -> list[Wait]:
        return self._last.waits if self._last else []

    async def _decide(self, call_id: UUID, action: str, arguments: dict[str, Any]) -> None:
        await self._server.ask(f"/tool-calls/{call_id}/{action}", dict, arguments)


def _is_plain_address(url: str) -> bool:
    with suppress(ValueError):
        parts = urlsplit(url)
        has_extras = parts.username or parts.query or parts.fragment or parts.port == 0
        return parts.scheme in ("http", "https") and bool(parts.hostname) and not has_extras
    return False


def _refusal(status: int, detail: str) -> Refused:
    if status == 401:
        return Refused(f"The server did not accept {TOKEN_VARIABLE}. {harmless(detail)}")
    return (Away if status >= 500 else NotFound if status == 404 else Refused)(harmless(detail))
