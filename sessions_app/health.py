"""Whether the parts that every promise rests on are working."""

import redis
from django.db import DatabaseError, InterfaceError, connection
from django.db.models.functions import Now

from sessions_app import doorbell
from sessions_app.models import Sweeper
from sessions_app.models.process import lease_length

# Far less than a request would wait for the pool, since a probe wants its answer soon.
POOL_WAIT_SECONDS = 3


def check() -> dict[str, bool]:
    try:
        database, sweeper = True, _a_sweeper_ran()
    except (DatabaseError, InterfaceError):
        database = sweeper = False
    return {"database": database, "redis": _redis_answers(), "sweeper": sweeper}


def _a_sweeper_ran() -> bool:
    pool = getattr(connection, "pool", None)
    if pool and not pool.closed:
        with connection.wrap_database_errors, pool.connection(timeout=POOL_WAIT_SECONDS):
            pass
    return Sweeper.objects.filter(ran_at__gte=Now() - lease_length()).exists()


def _redis_answers() -> bool:
    try:
        with doorbell.connect() as client:
            return bool(client.ping())
    except (redis.RedisError, OSError):
        return False
