"""The pages' sockets. A page sends `{"cursor": n}` once, then `{"read": n}` for each ping."""

import asyncio
from collections.abc import Callable, Hashable
from contextlib import ExitStack
from functools import partial
from typing import Annotated, Any

import msgspec
from channels.consumer import get_handler_name
from channels.generic.websocket import AsyncWebsocketConsumer
from django.http import QueryDict, parse_cookie

from dashboard.access.roles import Role
from dashboard.live import logins
from dashboard.live.rooms import ListRoom, RecordRoom, Room, TrustRoom
from dashboard.live.session_room import SessionRoom
from dashboard.live.shared import Broken, Shared, read
from dashboard.live.tabs import RELOAD, SERVER_ERROR, Tab
from dashboard.pages import lists, narrowing
from dashboard.pages.changes_page import ChangesPage
from sessions_app.models import Session
from sessions_app.timeline.scope import Scope

BAD_MESSAGE = 4400

_rooms: Shared[Room] = Shared()
# Per key: how to make that room, should this tab be its first.
Rooms = dict[Hashable, Callable[[], Room]]


class _Message(msgspec.Struct):
    # The position of the last attempt that the page has.
    cursor: Annotated[int, msgspec.Meta(ge=0, lt=2**31)] | None = None
    read: int = 0


class PageConsumer(AsyncWebsocketConsumer):  # type: ignore[misc]
    """For any page: it keeps the trust line and the title's count fresh."""

    # Rooms listen to the channel layer, once each, on behalf of all their tabs.
    channel_layer_alias = "none"

    async def __call__(self, *args: Any, **kwargs: Any) -> None:
        self.tab = Tab()
        self._unvisited: Rooms = {}
        try:
            with ExitStack() as self._leaving:
                await super().__call__(*args, **kwargs)
        except Broken:
            await self.close(SERVER_ERROR)

    async def dispatch(self, message: dict[str, Any]) -> None:
        """Channels would first visit a thread to close its connection, but `read` uses others."""
        await getattr(self, get_handler_name(message))(message)

    async def rooms(self, role: Role) -> Rooms | None:
        """None if there is nothing to show."""
        return {}

    def readers_scope(self) -> Scope:
        cookies = dict(self.scope["headers"]).get(b"cookie", b"").decode("latin-1")
        return narrowing.scope_from(QueryDict(self.scope["query_string"]), parse_cookie(cookies))

    async def connect(self) -> None:
        if not logins.is_same_origin(self.scope):
            await self.close()
            return
        key = logins.login_key(self.scope)
        role = await read(partial(logins.role_behind, key))
        if role is None:
            await self.close()
            return
        rooms = await self.rooms(role)
        await self.accept()
        self._leaving.callback(asyncio.create_task(self._write()).cancel)
        self._leaving.enter_context(logins.while_it_lasts(key, role, self.tab))
        if rooms is None:
            self.tab.close(RELOAD)
        else:
            self._unvisited = {**rooms, "trust": TrustRoom}

    async def receive(self, text_data: str | None = None, bytes_data: bytes | None = None) -> None:
        try:
            message = msgspec.json.decode(text_data or "", type=_Message)
        except msgspec.DecodeError:
            self.tab.close(BAD_MESSAGE)
            return
        self.tab.has_read(message.read)
        while message.cursor is not None and self._unvisited:
            room = self._leaving.enter_context(_rooms.use(*self._unvisited.popitem()))
            self._leaving.enter_context(room.visit(self.tab, message.cursor))

    async def _write(self) -> None:
        while isinstance(frame := await self.tab.outbox.get(), str):
            await self.send(frame)
        await self.close(frame)


class SessionConsumer(PageConsumer):
    async def rooms(self, role: Role) -> Rooms | None:
        pk = self.scope["url_route"]["kwargs"]["pk"]
        root_id = await read(Session.objects.filter(pk=pk).values_list("root", flat=True).first)
        return {(pk, role): partial(SessionRoom, pk, root_id, role)} if root_id else None


class ChangesConsumer(PageConsumer):
    async def rooms(self, role: Role) -> Rooms | None:
        pk = self.scope["url_route"]["kwargs"]["pk"]
        if not await read(Session.objects.filter(pk=pk, parent=None).exists):
            return None
        return {
            ("changes", pk, role): partial(RecordRoom, ChangesPage(pk, role).fragments, str(pk))
        }


class OverviewConsumer(PageConsumer):
    async def rooms(self, role: Role) -> Rooms:
        scope = self.readers_scope()
        return {
            ("overview", role, scope): partial(RecordRoom, partial(lists.overview, role, scope))
        }


class SessionsConsumer(PageConsumer):
    async def rooms(self, role: Role) -> Rooms:
        query, scope = self.scope["query_string"], self.readers_scope()
        render = partial(lists.sessions, role, QueryDict(query), scope)
        return {("sessions", role, query, scope): partial(RecordRoom, render)}


class WorkersConsumer(PageConsumer):
    async def rooms(self, role: Role) -> Rooms:
        return {"workers": partial(ListRoom, lists.workers)}
