"""Whether the database, Redis and a sweeper work, and if the database does not, why."""

import errno
import tempfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import redis
from django.db import DatabaseError, InterfaceError, OperationalError, connection, transaction
from django.db.models.functions import Now

from sessions_app import doorbell, sql
from sessions_app.models import Sweeper
from sessions_app.models.process import lease_length

# Far less than a request would wait for the pool, since a probe wants its answer soon.
POOL_WAIT_SECONDS = 3
TRIAL_WRITE_BYTES = 64 * 1024

# These name no path, since /healthz and error pages need no login.
_FULL = "The database's disk is full."
_GONE = "The database file or its data folder is gone."
_READ_ONLY = "The database is read-only."
_DAMAGED = "The database is damaged."
_EMPTIED = "The database's tables are missing."
_AWAY = "The database is not answering."
# By SQLite's primary result code, and by PostgreSQL's SQLSTATE.
_CAUSES: dict[object, str] = {
    **{13: _FULL, 8: _READ_ONLY, 11: _DAMAGED, 26: _DAMAGED},
    **{"53100": _FULL, "25006": _READ_ONLY, "XX001": _DAMAGED, "42P01": _EMPTIED},
}


@dataclass(frozen=True)
class Report:
    parts: dict[str, bool]
    # Why the database does not work. Empty while it does.
    cause: str


def check() -> dict[str, bool]:
    return report().parts


def report() -> Report:
    cause, sweeper = _trouble_with_the_file(), False
    try:
        # Connecting to a SQLite file that is gone would make an empty one in its place.
        sweeper = cause != _GONE and _a_sweeper_ran()
    except (DatabaseError, InterfaceError) as error:
        cause = cause_of(error) or _AWAY
    return Report({"database": not cause, "redis": _redis_answers(), "sweeper": sweeper}, cause)


def cause_of(error: BaseException | None) -> str:
    """A sentence if the database or its disk is to blame, and otherwise nothing."""
    if not isinstance(error, DatabaseError | InterfaceError):
        return ""
    original = error.__cause__
    code = getattr(original, "sqlstate", None) or getattr(original, "sqlite_errorcode", 0) & 0xFF
    if cause := _trouble_with_the_file() or _CAUSES.get(code):
        return cause
    if str(error).startswith("no such table"):  # SQLite has no code of its own for this.
        return _EMPTIED
    return _AWAY if isinstance(error, OperationalError | InterfaceError) else ""


def _trouble_with_the_file() -> str:
    """SQLite goes on reading from a full disk, so only a write can tell."""
    if connection.vendor != "sqlite":
        return ""
    path = Path(connection.settings_dict["NAME"])
    try:
        path.stat()
        with tempfile.TemporaryFile(dir=path.parent) as trial:
            trial.write(bytes(TRIAL_WRITE_BYTES))
    except FileNotFoundError:
        return _GONE
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            return _FULL
        return f"The database's folder cannot be written: {error.strerror}."
    return ""


def _a_sweeper_ran() -> bool:
    pool = getattr(connection, "pool", None)
    if pool and not pool.closed:
        with connection.wrap_database_errors, pool.connection(timeout=POOL_WAIT_SECONDS):
            pass
    ran = bool(sql.values(Sweeper, ("name",), "WHERE ran_at >= %s", sql.now() - lease_length()))
    if not ran and connection.vendor == "postgresql":
        # Changes no row, but raises on a server that takes no writes, as after a failover.
        with transaction.atomic():  # A page's own transaction must outlive that error.
            Sweeper.objects.filter(name="").update(ran_at=Now())
    return ran


def _redis_answers() -> bool:
    try:
        return bool(_client().ping())
    except (redis.RedisError, OSError):
        return False


@cache
def _client() -> redis.Redis:
    """Kept, since open pages ask every few seconds. It reconnects by itself."""
    return doorbell.connect()
