"""Copies a SQLite store before it is migrated, since no migration can be undone."""

import os
import sys
from pathlib import Path

from django.db import DatabaseError, connection
from django.db.migrations.executor import MigrationExecutor

from sessions_app.config.errors import SetupError


def before_migrating() -> None:
    if connection.vendor != "sqlite":
        return
    executor = MigrationExecutor(connection)
    applied = executor.loader.applied_migrations
    if not applied or not executor.migration_plan(executor.loader.graph.leaf_nodes()):
        return
    store = Path(connection.settings_dict["NAME"])
    # Named for the schema that it holds. A second try after a half-done migration thus leaves the
    # first copy alone, and a start that keeps failing does not fill the disk with copies.
    backup = store.with_name(f"{store.stem}.backup-{len(applied):04}{store.suffix}")
    try:
        _copy_to(backup)
    except (DatabaseError, OSError) as error:
        raise SetupError(
            f"{store} was not migrated, because it could not be copied to {backup} first: {error}"
        ) from None
    print(f"Upgrading the database. A copy of it as it was is in {backup}", file=sys.stderr)


def _copy_to(backup: Path) -> None:
    draft = backup.with_name(f"{backup.name}.partial")
    try:
        draft.unlink(missing_ok=True)
        draft.touch(mode=0o600)
        with connection.cursor() as cursor:
            cursor.execute("VACUUM INTO %s", [str(draft)])
        with draft.open("r+b") as written:
            os.fsync(written.fileno())
        draft.replace(backup)
    finally:
        if draft.is_file():
            draft.unlink()
