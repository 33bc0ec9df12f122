"""opencode's HTTP API, with the differences between 1.x and 2.x kept in two classes."""

import asyncio
import json
import os
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any, ClassVar
from urllib.parse import quote

from sessions_app.config.schema import Watch
from sessions_app.mirrors.opencode import news
from sessions_app.mirrors.opencode.http import Declined, Http, Missing, State, opened
from sessions_app.mirrors.opencode.reading import Live
from sessions_app.mirrors.opencode.reading.failures import failure_from
from sessions_app.mirrors.opencode.reading.shapes import Json
from sessions_app.mirrors.opencode.reading.transcript import call_address
from sessions_app.mirrors.sources import NoContact

__all__ = ["Client", "Declined", "Missing", "NoContact", "connect"]

PAGE = 200
GREETING_SECONDS = 8


class Client(ABC):
    generation: ClassVar[int]
    health_path: ClassVar[str]
    events_path: ClassVar[str]

    def __init__(self, http: Http, version: str) -> None:
        self.http, self.version = http, version

    async def ping(self) -> None:
        await self.http.get(self.health_path)

    async def events(self) -> AsyncIterator[news.News]:
        """The first item comes as soon as the stream is open."""
        async for event in self.http.events(self.events_path):
            yield (news.from_v1 if self.generation == 1 else news.from_v2)(event)

    @abstractmethod
    async def sessions(self, since: int | None) -> list[Json]:
        """Those updated after `since`, or else one page of the latest."""

    @abstractmethod
    async def session(self, session_id: str) -> Json: ...

    @abstractmethod
    async def messages(self, session_id: str, last: int | None = None) -> list[Json]:
        """Oldest first."""

    @abstractmethod
    def message_id(self, message: Json) -> str: ...

    async def queued(self, session_id: str) -> list[Json]:
        """Prompts that are not among the messages yet, in the shape of messages."""
        return []

    @abstractmethod
    async def live(self, session_id: str, directory: str) -> Live: ...

    @abstractmethod
    async def prompt(self, session_id: str, text: str, wake: bool = True) -> None: ...

    @abstractmethod
    async def stop(self, session_id: str, directory: str) -> None: ...

    @abstractmethod
    async def answer(
        self, session_id: str, directory: str, request: str, decision: str, reason: str
    ) -> None: ...


class V1(Client):
    """It keeps status and approvals for each directory apart, so most requests name one."""

    generation, health_path, events_path = 1, "/global/health", "/global/event"

    async def sessions(self, since: int | None) -> list[Json]:
        query = {"limit": PAGE} if since is None else {"start": since, "limit": 50 * PAGE}
        try:
            return list(await self.http.get("/experimental/session", **query))
        except (Declined, ValueError):
            # Only the server's own project, but that is all that some releases offer.
            return list(await self.http.get("/session", **query))

    async def session(self, session_id: str) -> Json:
        return dict(await self.http.get(f"/session/{_escaped(session_id)}"))

    async def messages(self, session_id: str, last: int | None = None) -> list[Json]:
        return list(await self.http.get(f"/session/{_escaped(session_id)}/message", limit=last))

    def message_id(self, message: Json) -> str:
        return str(message["info"]["id"])

    async def live(self, session_id: str, directory: str) -> Live:
        status = (await self.http.get("/session/status", directory=directory)).get(session_id)
        if status is None or status["type"] == "idle":
            return Live()
        asked = await self.http.get("/permission", directory=directory)
        live = Live(busy=True, approvals=_approvals(asked, session_id, "tool", "callID"))
        if status["type"] == "retry":
            live.retry_at, live.retry_failure = int(status["next"]), failure_from(status["message"])
        return live

    async def prompt(self, session_id: str, text: str, wake: bool = True) -> None:
        info = await self.session(session_id)
        body: Json = {"parts": [{"type": "text", "text": text}], "noReply": not wake}
        # Left out, these would fall back to the defaults, and a planning agent would begin to edit.
        if agent := info.get("agent"):
            body["agent"] = agent
        if model := info.get("model"):
            body["model"] = {"providerID": model["providerID"], "modelID": model["id"]}
            body |= {"variant": model["variant"]} if model.get("variant") else {}
        path = f"/session/{_escaped(session_id)}/prompt_async"
        await self.http.post(path, body, directory=info.get("directory"))

    async def stop(self, session_id: str, directory: str) -> None:
        await self.http.post(f"/session/{_escaped(session_id)}/abort", None, directory=directory)

    async def answer(
        self, session_id: str, directory: str, request: str, decision: str, reason: str
    ) -> None:
        body = {"reply": decision, **({"message": reason} if reason else {})}
        await self.http.post(f"/permission/{_escaped(request)}/reply", body, directory=directory)


class V2(Client):
    generation, health_path, events_path = 2, "/api/info", "/api/event"

    async def sessions(self, since: int | None) -> list[Json]:
        found: list[Json] = []
        async for page in self._pages("/api/session", limit=PAGE):
            found += [info for info in page if info["time"]["updated"] >= (since or 0)]
            if since is None or page[-1]["time"]["updated"] < since:
                break
        return found

    async def session(self, session_id: str) -> Json:
        return dict((await self.http.get(self._path(session_id)))["data"])

    async def messages(self, session_id: str, last: int | None = None) -> list[Json]:
        path = self._path(session_id, "/message")
        if last:
            return list(reversed((await self.http.get(path, order="desc", limit=last))["data"]))
        return [m async for page in self._pages(path, order="asc", limit=PAGE) for m in page]

    def message_id(self, message: Json) -> str:
        return str(message["id"])

    async def queued(self, session_id: str) -> list[Json]:
        with suppress(Missing):
            inbox = (await self.http.get(self._path(session_id, "/inbox")))["data"]
            return [{**item, **item["payload"]} for item in inbox if item["type"] == "user"]
        return []

    async def live(self, session_id: str, directory: str) -> Live:
        if session_id not in (await self.http.get("/api/session/active"))["data"]:
            return Live()
        asked = (await self.http.get(self._path(session_id, "/permission")))["data"]
        return Live(busy=True, approvals=_approvals(asked, session_id, "source", "id"))

    async def prompt(self, session_id: str, text: str, wake: bool = True) -> None:
        await self.http.post(self._path(session_id, "/prompt"), {"text": text, "resume": wake})

    async def stop(self, session_id: str, directory: str) -> None:
        await self.http.post(self._path(session_id, "/interrupt"), None)

    async def answer(
        self, session_id: str, directory: str, request: str, decision: str, reason: str
    ) -> None:
        body = {"decision": decision, **({"message": reason} if reason else {})}
        await self.http.post(self._path(session_id, f"/permission/{_escaped(request)}/reply"), body)

    def _path(self, session_id: str, rest: str = "") -> str:
        return f"/api/session/{_escaped(session_id)}{rest}"

    async def _pages(self, path: str, **query: Any) -> AsyncIterator[list[Json]]:
        while (page := await self.http.get(path, **query))["data"]:
            yield page["data"]
            cursor = (page.get("cursor") or {}).get("next")
            if not cursor or len(page["data"]) < PAGE:
                return
            # A cursor carries its own order.
            query = {"limit": PAGE, "cursor": cursor}


@asynccontextmanager
async def connect(watch: Watch) -> AsyncIterator[Client]:
    """Tells the version by which health route answers: each serves its web app at the other's."""
    async with opened(watch.url, os.environ.get(watch.password_env, "")) as http:
        for kind in (V2, V1):
            if version := await _version(http, kind.health_path):
                yield kind(http, version)
                return
        raise NoContact(State.UNRECOGNIZED, "Neither /api/info nor /global/health gave a version.")


async def _version(http: Http, path: str) -> str:
    try:
        # 1.x never answers a request that it accepted while it was still starting.
        async with asyncio.timeout(GREETING_SECONDS):
            answer = await http.get(path)
    except TimeoutError:
        raise NoContact(State.UNREACHABLE, f"No answer for {path}") from None
    except (Declined, json.JSONDecodeError, UnicodeDecodeError):
        return ""
    return str(answer.get("version", ""))[:100] if isinstance(answer, dict) else ""


def _approvals(requests: list[Json], session_id: str, link: str, call: str) -> dict[str, str]:
    return {
        call_address(request[link]["messageID"], request[link][call]): request["id"]
        for request in requests
        if request["sessionID"] == session_id and call in (request.get(link) or {})
    }


def _escaped(segment: str) -> str:
    return quote(segment, safe="")
