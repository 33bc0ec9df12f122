"""A session's server-sent events.

Django answers the request first, so logins, roles and errors work as on any route. If its view
admits the reader, this takes over the open response once Django is done with it: a stream then
holds no thread and no database connection, and a delta passes through no middleware.
"""

import asyncio
import re
from collections.abc import Awaitable, Callable, Hashable, MutableMapping
from contextlib import aclosing, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any
from uuid import UUID

from django.http import HttpRequest, HttpResponse

from dashboard.api.backpressure import Backpressure
from dashboard.api.responses import encode
from dashboard.live.feed import follow
from dashboard.live.shared import Broken, Shared, read
from dashboard.live.stored import Delta
from sessions_app.models import Event

Message = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]
Application = Callable[[Message, Receive, Send], Awaitable[None]]

RECHECK_SECONDS = 5
_PATH = re.compile(r"/api/v1/sessions/[^/]+/events")
_ADMITTED = "turnwatch.admitted"
_KEEP_ALIVE = b": keep-alive\n\n"


@dataclass
class Reader:
    session_id: UUID
    after: int
    is_still_allowed: Callable[[], bool]
    # Readers that show the same ones are checked together.
    credentials: Hashable = field(default_factory=object)


def admit(request: HttpRequest, reader: Reader) -> HttpResponse:
    """The view's answer, which opens the stream."""
    getattr(request, "scope", {}).get(_ADMITTED, []).append(reader)
    return HttpResponse(
        b"retry: 1000\n\n", content_type="text/event-stream", headers={"X-Accel-Buffering": "no"}
    )


def with_event_streams(django: Application) -> Application:
    async def application(scope: Message, receive: Receive, send: Send) -> None:
        if not _PATH.fullmatch(scope["path"]):
            return await django(scope, receive, send)
        admitted: list[Reader] = []

        async def keep_open(message: Message) -> None:
            if admitted and message["type"] == "http.response.start":
                headers = message["headers"]
                message["headers"] = [h for h in headers if h[0].lower() != b"content-length"]
            elif admitted:
                message["more_body"] = True
            await send(message)

        disconnected = asyncio.Event()

        async def watched() -> Message:
            message = await receive()
            if message["type"] == "http.disconnect":
                disconnected.set()
            return message

        await django({**scope, _ADMITTED: admitted}, watched, keep_open)
        if admitted and not disconnected.is_set():
            await _stream(admitted[0], receive, send)
        return None

    return application


async def _stream(reader: Reader, receive: Receive, send: Send) -> None:
    with Backpressure(send) as backpressure:
        tasks = [
            asyncio.ensure_future(receive()),  # The body is read, so only a disconnect is left.
            asyncio.ensure_future(_until_shut_out(reader)),
            asyncio.ensure_future(_forward(reader, send, backpressure)),
        ]
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for task in tasks:
                task.cancel()
    await send({"type": "http.response.body"})
    # When the feed breaks the stream just ends, and the client goes on from its last event.
    with suppress(Broken):
        for task in done:
            if not task.cancelled():
                task.result()


class _Admission:
    def __init__(self, is_still_allowed: Callable[[], bool]) -> None:
        self._is_still_allowed = is_still_allowed
        self.ended = asyncio.Event()

    async def run(self) -> None:
        while True:
            await asyncio.sleep(RECHECK_SECONDS)
            if not await read(self._is_still_allowed):
                self.ended.set()


_admissions: Shared[_Admission] = Shared()


async def _until_shut_out(reader: Reader) -> None:
    with _admissions.use(
        reader.credentials, partial(_Admission, reader.is_still_allowed)
    ) as shared:
        await shared.ended.wait()


async def _forward(reader: Reader, send: Send, backpressure: Backpressure) -> None:
    async with aclosing(follow(reader.session_id, reader.after)) as batches:
        async for batch in batches:
            body = b"".join(map(frame, batch)) or _KEEP_ALIVE
            await send({"type": "http.response.body", "body": body, "more_body": True})
            if not await backpressure.drained():
                return


def frame(item: Event | Delta) -> bytes:
    if isinstance(item, Delta):
        data = {"part_id": item.part_id, "offset": item.offset, "text": item.text}
        return b"event: delta\ndata: %b\n\n" % _one_line(data)
    about = {
        "seq": item.seq,
        "type": item.type,
        "session_id": item.session_id,
        "turn_id": item.turn_id,
        "attempt_id": item.attempt_id,
        "part_id": item.part_id,
        "actor": item.actor or None,
        "created_at": item.created_at,
    }
    payload = _one_line({**item.data, **about})
    return b"id: %d\nevent: %b\ndata: %b\n\n" % (item.seq, item.type.encode(), payload)


def _one_line(value: object) -> bytes:
    """JSON may hold these three raw, but many clients would split a line at them."""
    line = encode(value)
    if not line.isascii():
        for separator in "\x85\u2028\u2029":
            line = line.replace(separator.encode(), b"\\u%04x" % ord(separator))
    return line
