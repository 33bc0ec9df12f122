"""For threads that must outlast a database outage."""

from django.db import InterfaceError, OperationalError, connection

ERRORS = (OperationalError, InterfaceError)


def reconnect() -> None:
    """Drop this thread's connection, and the pooled ones that broke with it.

    Left in the pool, each would cost its next user a longer wait than the one before.
    """
    connection.close()
    if pool := getattr(connection, "pool", None):
        pool.check()
