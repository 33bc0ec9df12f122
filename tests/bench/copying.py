"""Makes a large record out of a small one, by copying its rows in SQL."""

from django.apps import apps
from django.db import connection, transaction

SECONDS_BETWEEN_SESSIONS = 60
_MODELS = ["Session", "Turn", "Attempt", "Part", "Event", "SearchEntry"]
# Titles gain a word that is one copy's own, and a word that one copy in a hundred has.
_MORE_WORDS = "CASE WHEN is_title THEN ' ticket' || n || 'x area' || (n % 100) || 'x' ELSE '' END"


def multiply(copies):
    """Each copy is older than the one before it. The oldest is stored first."""
    originals = apps.get_model("sessions_app", "Session").objects.count()
    step = originals * SECONDS_BETWEEN_SESSIONS
    numbers = f"""WITH RECURSIVE numbers(n) AS (
        SELECT {copies} UNION ALL SELECT n - 1 FROM numbers WHERE n > 1)"""
    with connection.cursor() as cursor:
        if connection.vendor == "sqlite":
            cursor.execute("PRAGMA cache_size = -1000000")
            cursor.execute("PRAGMA foreign_keys = OFF")
        with transaction.atomic():
            for name in _MODELS:
                meta = apps.get_model("sessions_app", name)._meta
                fields = [field for field in meta.concrete_fields if field is not meta.auto_field]
                columns = ", ".join(f'"{field.column}"' for field in fields)
                values = ", ".join(_copied(field, step, copies) for field in fields)
                cursor.execute(f"CREATE TEMP TABLE originals AS SELECT * FROM {meta.db_table}")
                cursor.execute(
                    f"{numbers} INSERT INTO {meta.db_table} ({columns})"
                    f" SELECT {values} FROM numbers CROSS JOIN originals"
                )
                cursor.execute("DROP TABLE originals")
        if connection.vendor == "postgresql":
            cursor.execute("VACUUM ANALYZE")  # As autovacuum would have by now.


def _copied(field, step, copies):
    column, on_sqlite = f'"{field.column}"', connection.vendor == "sqlite"
    if field.related_model and field.related_model.__name__ not in _MODELS:
        return column
    kind = (field.target_field if field.is_relation else field).get_internal_type()
    if kind == "UUIDField" and on_sqlite:
        return f"printf('%08x', {copies} - n) || substr({column}, 9)"
    if kind == "UUIDField":
        return f"(lpad(to_hex({copies} - n), 8, '0') || substr({column}::text, 9))::uuid"
    if kind == "DateTimeField" and on_sqlite:
        return f"datetime({column}, (-n * {step}) || ' seconds') || substr({column}, 20)"
    if kind == "DateTimeField":
        return f"{column} - n * interval '{step} seconds'"
    if field.model.__name__ == "SearchEntry" and field.name == "text":
        return f"{column} || {_MORE_WORDS}"
    return column
