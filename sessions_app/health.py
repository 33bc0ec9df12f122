"""Whether the parts that every promise rests on are working."""

import redis
from django.db import DatabaseError, InterfaceError
from django.db.models.functions import Now

from sessions_app import doorbell
from sessions_app.models import Sweeper
from sessions_app.models.process import lease_length


def check() -> dict[str, bool]:
    try:
        database, sweeper = (
            True,
            Sweeper.objects.filter(ran_at__gte=Now() - lease_length()).exists(),
        )
    except (DatabaseError, InterfaceError):
        database = sweeper = False
    return {"database": database, "redis": _redis_answers(), "sweeper": sweeper}


def _redis_answers() -> bool:
    try:
        with doorbell.connect() as client:
            return bool(client.ping())
    except (redis.RedisError, OSError):
        return False
