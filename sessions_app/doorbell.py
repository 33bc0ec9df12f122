"""Tells other processes to look at the database. A ring that is lost costs time, never work.

One thread per process talks to Redis, so that no caller ever waits for it. It sends at once when
quiet and gathers for longer the more sessions are streaming. Messages go to Channels groups:

    session_group(id)  {"type": "session.news", "seq": last event or 0,
                        "deltas": [[part id, offset, text]]}
    CHANGES_GROUP      {"type": "sessions.changed", "ids": [changed sessions and their ancestors]}
"""

import logging
import threading
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, cast
from uuid import UUID

import redis
from channels_redis.serializers import registry
from django.conf import settings
from redis.connection import AbstractConnection

from sessions_app.singleton import singleton

logger = logging.getLogger(__name__)

CHANGES_GROUP = "changes"
# Shorter than a worker's rest between rounds, so that a round of text finds the doorbell free.
WINDOW_SECONDS_PER_SESSION = 0.0007
MAX_WINDOW_SECONDS = 0.05
OUTAGE_PAUSE_SECONDS = 0.5
FEWEST_TO_ASK_ABOUT = 10

# A session, one of its parts, an offset in that, and the text from there.
Delta = tuple[str, str, int, str]

_serializer = registry.get_serializer("msgpack")


def session_group(session_id: UUID | str) -> str:
    return f"session.{session_id}"


def channel_of(group: str) -> bytes:
    """The channel layer's own naming, so that a consumer in that group hears these messages too."""
    return f"asgi__group__{group}".encode()


def decode(body: bytes) -> dict[str, Any]:
    message: dict[str, Any] = _serializer.deserialize(body)
    return message


def connect() -> redis.Redis:
    return redis.Redis.from_url(settings.REDIS_URL, socket_timeout=2, socket_connect_timeout=2)


@dataclass
class _News:
    seq: int = 0
    # Per part: the offset of the first piece, and the pieces.
    deltas: dict[str, tuple[int, list[str]]] = field(default_factory=dict)

    def message(self) -> dict[str, Any]:
        deltas = [[part, offset, "".join(texts)] for part, (offset, texts) in self.deltas.items()]
        return {"type": "session.news", "seq": self.seq, "deltas": deltas}


class Doorbell:
    def __init__(self) -> None:
        self._news: dict[str, _News] = {}
        self._changed: set[str] = set()
        self._sending = False
        self._condition = threading.Condition(threading.Lock())
        # The sessions whose last message nobody heard.
        self._unheard: set[str] = set()
        threading.Thread(target=self._run, name="doorbell", daemon=True).start()

    def ring(self, seqs: dict[UUID, int], changed: Iterable[UUID]) -> None:
        with self._condition:
            for session_id, seq in seqs.items():
                news = self._news_of(str(session_id))
                news.seq = max(news.seq, seq)
            self._changed.update(map(str, changed))
            self._condition.notify_all()

    def stream(self, deltas: Iterable[Delta]) -> None:
        """A part's deltas must come in order and without gaps."""
        with self._condition:
            for session_id, part_id, offset, text in deltas:
                self._news_of(session_id).deltas.setdefault(part_id, (offset, []))[1].append(text)
            self._condition.notify_all()

    def flush(self, timeout: float = 2) -> None:
        """For a process that is about to exit."""
        with self._condition:
            self._condition.wait_for(lambda: not (self._has_mail() or self._sending), timeout)

    def _news_of(self, session_id: str) -> _News:
        return self._news.get(session_id) or self._news.setdefault(session_id, _News())

    def _has_mail(self) -> bool:
        return bool(self._news or self._changed)

    def _run(self) -> None:
        connection = cast(AbstractConnection, connect().connection_pool.make_connection())
        while True:
            with self._condition:
                self._sending = False
                self._condition.notify_all()
                self._condition.wait_for(self._has_mail)
                news, changed = self._news, self._changed
                self._news, self._changed, self._sending = {}, set(), True
            try:
                try:
                    self._publish(connection, news, changed)
                except redis.ConnectionError:
                    # Redis may have closed it while it was idle. A repeated message does no harm.
                    self._publish(connection, news, changed)
            except (redis.RedisError, OSError) as error:
                logger.debug("Redis is away, so pages will catch up from the database: %s", error)
                connection.disconnect()  # type: ignore[no-untyped-call]
                self._unheard.clear()
                time.sleep(OUTAGE_PAUSE_SECONDS)
            time.sleep(min(MAX_WINDOW_SECONDS, (len(news) + 1) * WINDOW_SECONDS_PER_SESSION))

    def _publish(
        self, connection: AbstractConnection, news: dict[str, _News], changed: set[str]
    ) -> None:
        channels = {session: channel_of(session_group(session)) for session in news}
        unheard = self._still_unheard(connection, channels)
        messages = {s: item.message() for s, item in news.items() if s not in unheard}
        if changed:
            channels[CHANGES_GROUP] = channel_of(CHANGES_GROUP)
            messages[CHANGES_GROUP] = {"type": "sessions.changed", "ids": list(changed)}
        commands = [
            ("PUBLISH", channels[to], _serializer.serialize(m)) for to, m in messages.items()
        ]
        hearers = _run_all(connection, commands)
        self._unheard = unheard | {to for to, n in zip(messages, hearers, strict=True) if not n}

    def _still_unheard(
        self, connection: AbstractConnection, channels: dict[str, bytes]
    ) -> set[str]:
        """Most sessions have no reader, and asking about them all costs less than their text."""
        doubtful = [session for session in channels if session in self._unheard]
        if len(doubtful) < FEWEST_TO_ASK_ABOUT:
            return set()
        try:
            [counts] = _run_all(connection, [("PUBSUB", "NUMSUB", *map(channels.get, doubtful))])
        except redis.ResponseError:
            return set()  # An access list or a proxy may allow only publishing.
        return {session for session, n in zip(doubtful, counts[1::2], strict=True) if not n}


def _run_all(connection: AbstractConnection, commands: Sequence[tuple[Any, ...]]) -> list[Any]:
    """In one round trip. A client's pipeline costs several times as much for each command."""
    connection.send_packed_command(connection.pack_commands(commands))  # type: ignore[no-untyped-call]
    return [connection.read_response() for _ in commands]


@singleton
def doorbell() -> Doorbell:
    return Doorbell()
