"""Steps that the commands share before their own work."""

import gc
import os
import resource
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import django
from django.conf import settings
from django.db import DatabaseError, connection

from sessions_app.config.errors import SetupError

WANTED_OPEN_FILES = 10_240  # The most that macOS allows.


@contextmanager
def loading() -> Iterator[None]:
    """Keeps the collector off what is imported, which lives for good.

    Walking it would slow the start by a fifth, and later stop every stream at each full collection.
    """
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def set_up_django(settings_module: str = "dashboard.settings") -> None:
    # Not setdefault: the shell may carry the variable of some other Django project.
    os.environ["DJANGO_SETTINGS_MODULE"] = settings_module
    with loading():
        django.setup()


def wait_until_prepared(gate_fd: int) -> None:
    """`up` lets its children load while it migrates, and then closes this pipe."""
    with os.fdopen(gate_fd) as gate:
        gate.read()


def allow_many_connections() -> None:
    """Each stream and each tab is a socket, and the usual limit is 256 or 1,024."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = WANTED_OPEN_FILES if hard == resource.RLIM_INFINITY else min(WANTED_OPEN_FILES, hard)
    with suppress(ValueError, OSError):
        if 0 < soft < wanted:
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


@contextmanager
def database_errors_in_one_line() -> Iterator[None]:
    try:
        yield
    except DatabaseError as error:
        cause = str(error).strip().partition("\n")[0]
        name = connection.settings_dict["NAME"]
        raise SetupError(f"The database {name} cannot be used: {cause}") from None
    finally:
        connection.close()


def require_database() -> None:
    """Connects once without the pool, which would wait and then hide the cause."""
    if connection.vendor == "postgresql":
        import psycopg

        with connection.wrap_database_errors:
            psycopg.connect(**connection.get_connection_params()).close()


def is_migrated() -> bool:
    from django.db.migrations.executor import MigrationExecutor

    executor = MigrationExecutor(connection)
    return not executor.migration_plan(executor.loader.graph.leaf_nodes())


def require_migrated_database() -> None:
    with database_errors_in_one_line():
        require_database()
        if not is_migrated():
            raise SetupError("The database needs migrating. Run `turnwatch prepare` first.")


def require_redis() -> None:
    import redis

    from sessions_app import doorbell

    try:
        with doorbell.connect() as client:
            client.ping()
    except (redis.RedisError, OSError, ValueError, TypeError) as error:
        if os.environ.get("REDIS_URL"):
            raise SetupError(f"The server at REDIS_URL cannot be used: {error}") from None
        raise SetupError(
            f"No `turnwatch up` is running on {settings.DATA_DIR}. Start one, or set REDIS_URL."
        ) from None
