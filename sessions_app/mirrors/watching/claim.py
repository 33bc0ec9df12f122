"""One process's right to watch one server, and what it records of their contact."""

import asyncio
import os
import secrets
import socket
from collections.abc import Callable, Collection
from datetime import timedelta
from typing import Any, ParamSpec, TypeVar
from uuid import UUID

import psutil
from django.db import connection, transaction
from django.db.models import Q, QuerySet
from django.db.models.functions import Now

from sessions_app.doorbell import doorbell
from sessions_app.models import Turn, WatchedServer
from sessions_app.models.process import lease_length
from sessions_app.transitions import OPEN_TURN

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
State = WatchedServer.State


class ClaimLost(Exception):
    """Another process watches this server now."""


async def off_loop(
    work: Callable[Arguments, Result], *args: Arguments.args, **kwargs: Arguments.kwargs
) -> Result:
    """Runs database work in a thread. A cancelled caller waits for it, so none outlives a claim."""

    def run() -> Result:
        try:
            return work(*args, **kwargs)
        finally:
            connection.close()

    running = asyncio.ensure_future(asyncio.to_thread(run))
    try:
        return await asyncio.shield(running)
    except asyncio.CancelledError:
        await asyncio.gather(running, return_exceptions=True)
        raise


def release_claims_of_the_dead() -> None:
    """For `up`, so that watching goes on at once after a restart, and not a lease later."""
    here = f"{socket.gethostname()}:"
    for server in WatchedServer.objects.filter(holder__startswith=here):
        if not psutil.pid_exists(int(server.holder.split(":")[-2])):
            Claim(server.name, server.holder).release(State.CONNECTING, "")


class Claim:
    def __init__(self, name: str, holder: str = "") -> None:
        self.name = name
        self._holder = holder or f"{socket.gethostname()}:{os.getpid()}:{secrets.token_hex(4)}"

    def take(self) -> WatchedServer | None:
        WatchedServer.objects.get_or_create(name=self.name)
        free = Q(held_until=None) | Q(held_until__lt=Now()) | Q(holder=self._holder)
        takable = WatchedServer.objects.filter(free, name=self.name)
        if takable.exists() and takable.update(holder=self._holder, held_until=self._expiry()):
            return self._held().first()
        return None

    def require(self) -> None:
        if not self._held().exists():
            raise ClaimLost

    def renew(self, **facts: Any) -> None:
        if not self._held().update(held_until=self._expiry(), **facts):
            raise ClaimLost

    def confirm_contact(self, following: Collection[UUID], **facts: Any) -> None:
        """Only the sessions in `following` were read since the last gap, so only they are live."""
        turns = self._open_turns().filter(session__in=following)
        with transaction.atomic():
            before = self._held().values_list("state", flat=True).first()
            self.renew(state=State.LIVE, cause="", contact_at=Now(), **facts)
            lapsed = list(
                turns.filter(lease_expires_at__lt=Now()).values_list("session", flat=True)
            )
            # A turn that is being written gets its lease from that write.
            unlocked = turns.select_for_update(skip_locked=True, no_key=True, of=["self"])
            ids = list(unlocked.values_list("pk", flat=True))
            Turn.objects.filter(pk__in=ids).update(lease_expires_at=self._expiry())
        if lapsed or before != State.LIVE:
            doorbell().ring({}, lapsed)

    def release(self, state: str, cause: str) -> None:
        """Nothing of this server looks busy from here on, and any process may try next."""
        if self._held().update(holder="", held_until=None, state=state, cause=cause):
            turns = self._open_turns().filter(lease_expires_at__gt=Now())
            sessions = list(turns.values_list("session", flat=True))
            turns.update(lease_expires_at=Now() - timedelta(seconds=1))
            doorbell().ring({}, sessions)

    def unfinished_sessions(self) -> list[str]:
        turns = Turn.objects.filter(state__in=OPEN_TURN, session__watch=self.name)
        return list(turns.values_list("session__external_id", flat=True))

    def _open_turns(self) -> QuerySet[Turn]:
        turns = Turn.objects.filter(state__in=OPEN_TURN, session__watch=self.name)
        return turns.exclude(position=None)

    def _held(self) -> QuerySet[WatchedServer]:
        return WatchedServer.objects.filter(name=self.name, holder=self._holder)

    def _expiry(self) -> Any:
        return Now() + lease_length()
