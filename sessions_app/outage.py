"""For threads that must outlast a database outage."""

from django.db import InterfaceError, OperationalError, connection

ERRORS = (OperationalError, InterfaceError)
# PostgreSQL ended a transaction that stood still, as under a frozen process.
_TIMED_OUT = ("25P03", "25P04")


def is_one(error: BaseException) -> bool:
    """As `ERRORS`, for a thread that keeps transactions open while it works."""
    return isinstance(error, ERRORS) or getattr(error.__cause__, "sqlstate", "") in _TIMED_OUT


def reconnect() -> None:
    """Drop this thread's connection, and the pooled ones that broke with it.

    Left in the pool, each would cost its next user a longer wait than the one before.
    """
    connection.close()
    if pool := getattr(connection, "pool", None):
        pool.check()
