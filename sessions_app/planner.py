"""Tells SQLite's planner which indexes narrow a search the least.

Left to itself it takes `state = 'completed'` to be as selective as `session_id = ?`, and may read
a whole table for each row of another. ANALYZE would describe a young record and then go stale, so
these figures are fixed. PostgreSQL keeps its own.
"""

from typing import Any

from django.db import connections

_ROWS = 1_000_000
# By an index's first column. For any other, SQLite assumes 10.
_ROWS_PER_VALUE = {
    **dict.fromkeys(["state", "error_kind", "provider"], 1000),
    "child_id": 100,  # Nearly always null.
    "worker_id": 10_000,  # Of a worker's turns, only the few that run are ever asked for.
}
# This partial index is nearly empty, which beats any other that starts with the same column.
_SPARSE = "part_files_due"
_INDEXES = """
    SELECT list.tbl_name, list.name, first.name
    FROM sqlite_master AS list, pragma_index_info(list.name) AS first
    WHERE list.type = 'index' AND list.tbl_name GLOB 'sessions_app_*' AND first.seqno = 0"""


def install(using: str, **_: Any) -> None:
    """After every `migrate`, since a table that is rebuilt loses its statistics."""
    connection = connections[using]
    if connection.vendor != "sqlite":
        return
    with connection.cursor() as cursor:
        cursor.execute("ANALYZE sqlite_master")  # Makes the table.
        cursor.execute("DELETE FROM sqlite_stat1 WHERE tbl GLOB 'sessions_app_*'")
        cursor.execute(_INDEXES)
        for table, index, column in cursor.fetchall():
            if index == _SPARSE:
                figures = "100 1"
            elif column in _ROWS_PER_VALUE:
                figures = f"{_ROWS} {_ROWS_PER_VALUE[column]}"
            else:
                continue
            cursor.execute("INSERT INTO sqlite_stat1 VALUES (%s, %s, %s)", [table, index, figures])
        cursor.execute("ANALYZE sqlite_master")  # Loads it.
