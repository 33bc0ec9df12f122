"""What the ORM cannot declare: triggers that keep settled rows settled, and the text index.

They are installed after every `migrate`, because SQLite drops a table's triggers whenever a
migration rebuilds that table.
"""

from collections.abc import Iterable, Iterator
from typing import Any

from django.db import connections
from django.db.backends.base.base import BaseDatabaseWrapper

_SETTLING_TABLES = ["sessions_app_turn", "sessions_app_attempt", "sessions_app_part"]
_REFUSAL = "a settled state never changes"
# A mirror is exempt, since it is replaced from its source.
_IS_NATIVE = "(SELECT source FROM sessions_app_session WHERE id = OLD.session_id) = 'native'"
_POSTGRESQL_TEXT_INDEX = [
    # Its stated cost keeps the planner from working this out for every row in place of the index.
    """CREATE OR REPLACE FUNCTION sessions_app_words(words text) RETURNS tsvector AS $$
    BEGIN RETURN array_to_tsvector(string_to_array(words, ' ')); END
    $$ LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE COST 200""",
    """CREATE INDEX IF NOT EXISTS searchentry_words
    ON sessions_app_searchentry USING gin (sessions_app_words(text))""",
]


def install(using: str, **_: Any) -> None:
    connection = connections[using]
    if "sessions_app_searchentry" not in connection.introspection.table_names():
        return
    _execute(connection, _sqlite() if connection.vendor == "sqlite" else _postgresql())
    install_text_index(connection)


def install_text_index(connection: BaseDatabaseWrapper) -> None:
    """Neither database parses the text: `words.py` has made it words with spaces between."""
    if connection.vendor != "sqlite":
        _execute(connection, _POSTGRESQL_TEXT_INDEX)
        return
    is_new = "sessions_app_searchindex" not in connection.introspection.table_names()
    _execute(connection, _sqlite_text_index(is_new))


def drop_text_index(connection: BaseDatabaseWrapper) -> None:
    on_sqlite = [
        "DROP TRIGGER IF EXISTS searchentry_added",
        "DROP TRIGGER IF EXISTS searchentry_removed",
        "DROP TABLE IF EXISTS sessions_app_searchindex",
    ]
    on_postgresql = ["DROP INDEX IF EXISTS searchentry_words"]
    _execute(connection, on_sqlite if connection.vendor == "sqlite" else on_postgresql)


def _execute(connection: BaseDatabaseWrapper, statements: Iterable[str]) -> None:
    with connection.cursor() as cursor:
        for statement in statements:
            cursor.execute(statement)


def _sqlite() -> Iterator[str]:
    for table in _SETTLING_TABLES:
        yield f"""
            CREATE TRIGGER IF NOT EXISTS {table}_settles_once
            BEFORE UPDATE OF state, ended_at ON {table}
            WHEN OLD.ended_at IS NOT NULL
                AND (NEW.state IS NOT OLD.state OR NEW.ended_at IS NOT OLD.ended_at)
                AND {_IS_NATIVE}
            BEGIN SELECT RAISE(ABORT, '{_REFUSAL}'); END"""


def _sqlite_text_index(is_new: bool) -> Iterator[str]:
    if is_new:
        yield """
            CREATE VIRTUAL TABLE sessions_app_searchindex USING fts5(
                text, content='sessions_app_searchentry', content_rowid='id',
                tokenize='ascii', detail='none', columnsize=0)"""
        yield "INSERT INTO sessions_app_searchindex(sessions_app_searchindex) VALUES ('rebuild')"
    yield """
        CREATE TRIGGER IF NOT EXISTS searchentry_added AFTER INSERT ON sessions_app_searchentry
        BEGIN INSERT INTO sessions_app_searchindex(rowid, text) VALUES (NEW.id, NEW.text); END"""
    yield """
        CREATE TRIGGER IF NOT EXISTS searchentry_removed AFTER DELETE ON sessions_app_searchentry
        BEGIN
            INSERT INTO sessions_app_searchindex(sessions_app_searchindex, rowid, text)
            VALUES ('delete', OLD.id, OLD.text);
        END"""


def _postgresql() -> Iterator[str]:
    yield f"""
        CREATE OR REPLACE FUNCTION sessions_app_settles_once() RETURNS trigger AS $$
        BEGIN
            IF {_IS_NATIVE} THEN
                RAISE EXCEPTION '{_REFUSAL}' USING ERRCODE = 'check_violation';
            END IF;
            RETURN NEW;
        END $$ LANGUAGE plpgsql"""
    for table in _SETTLING_TABLES:
        yield f"""
            CREATE OR REPLACE TRIGGER settles_once BEFORE UPDATE OF state, ended_at ON {table}
            FOR EACH ROW WHEN (
                OLD.ended_at IS NOT NULL
                AND (NEW.state <> OLD.state OR NEW.ended_at IS DISTINCT FROM OLD.ended_at)
            ) EXECUTE FUNCTION sessions_app_settles_once()"""
