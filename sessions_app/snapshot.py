"""Reads that see the database as it stood at one moment, however many queries they take."""

from collections.abc import Iterator
from contextlib import contextmanager

from django.db import connection, transaction

# Not READ ONLY, since the health check tries an empty write to learn whether the server takes any.
# It holds no row locks, so it may idle while a page is rendered for longer than a writer may.
_POSTGRESQL = (
    "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; "
    "SET LOCAL idle_in_transaction_session_timeout = '2min'"
)


@contextmanager
def one_moment() -> Iterator[None]:
    """Also a decorator. It blocks no writer. Write nothing inside it: SQLite refuses that.

    Inside another transaction it does nothing.
    """
    if not transaction.get_autocommit():
        yield
    elif connection.vendor == "sqlite":
        with _sqlite_reader():
            yield
    else:
        with transaction.atomic():
            _execute(_POSTGRESQL)
            yield


@contextmanager
def _sqlite_reader() -> Iterator[None]:
    """`atomic` would begin as IMMEDIATE, and so take the lock that all writers share."""
    transaction.set_autocommit(False)
    try:
        _execute("PRAGMA query_only = ON", "BEGIN DEFERRED")
        yield
    finally:
        transaction.rollback()
        transaction.set_autocommit(True)
        _execute("PRAGMA query_only = OFF")


def _execute(*statements: str) -> None:
    with connection.cursor() as cursor:
        for statement in statements:
            cursor.execute(statement)
