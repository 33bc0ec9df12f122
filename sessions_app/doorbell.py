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
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache
from typing import Any
from uuid import UUID

import redis
from channels_redis.serializers import registry
from django.conf import settings

logger = logging.getLogger(__name__)

CHANGES_GROUP = "changes"
# Shorter than a worker's rest between rounds, so that a round of text finds the doorbell free.
WINDOW_SECONDS_PER_SESSION = 0.0007
MAX_WINDOW_SECONDS = 0.05
OUTAGE_PAUSE_SECONDS = 0.5

# A session, one of its parts, an offset in that, and the text from there.
Delta = tuple[str, str, int, str]


def session_group(session_id: UUID | str) -> str:
    return f"session.{session_id}"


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
        self._serializer = registry.get_serializer("msgpack")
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
        client = connect()
        while True:
            with self._condition:
                self._sending = False
                self._condition.notify_all()
                self._condition.wait_for(self._has_mail)
                news, changed = self._news, self._changed
                self._news, self._changed, self._sending = {}, set(), True
            try:
                self._publish(client, news, changed)
            except (redis.RedisError, OSError) as error:
                logger.debug("Redis is away, so pages will catch up from the database: %s", error)
                time.sleep(OUTAGE_PAUSE_SECONDS)
            time.sleep(min(MAX_WINDOW_SECONDS, (len(news) + 1) * WINDOW_SECONDS_PER_SESSION))

    def _publish(self, client: redis.Redis, news: dict[str, _News], changed: set[str]) -> None:
        messages = {session_group(session): item.message() for session, item in news.items()}
        if changed:
            messages[CHANGES_GROUP] = {"type": "sessions.changed", "ids": list(changed)}
        pipeline = client.pipeline(transaction=False)
        for group, message in messages.items():
            # The channel layer's own naming and encoding, without its event loop.
            pipeline.publish(f"asgi__group__{group}", self._serializer.serialize(message))
        pipeline.execute()


_creation = threading.Lock()
_doorbell = cache(Doorbell)


def doorbell() -> Doorbell:
    with _creation:
        return _doorbell()
