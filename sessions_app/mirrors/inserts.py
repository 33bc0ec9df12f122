"""Stores many rows with one prepared statement. `bulk_create` takes five times as long."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import partial
from itertools import repeat
from typing import Any

import msgspec
from django.db import DEFAULT_DB_ALIAS, connections, models

Values = Mapping[str, Any]

# Both databases' drivers take these as they are.
_PLAIN = (
    models.BooleanField,
    models.CharField,
    models.FloatField,
    models.IntegerField,
    models.TextField,
)


class Inserts:
    """Made before the transaction, which then has only to `run` it.

    Every row has the same keys, which are fields' attribute names. Other fields get their default.
    """

    def __init__(self, model: type[models.Model], rows: Sequence[Values]) -> None:
        self._connection = connections[DEFAULT_DB_ALIAS]
        self._table = model._meta.db_table
        self._fields = [f for f in model._meta.concrete_fields if f is not model._meta.auto_field]
        columns = [self._column(field, rows) for field in self._fields] if rows else []
        self._rows = list(zip(*columns, strict=True))

    def run(self, or_update_all_but: Collection[str] | None = None) -> None:
        """With `or_update_all_but`, a row whose id is taken replaces all other fields."""
        if not self._rows:
            return
        quote = self._connection.ops.quote_name
        names = {field.name: quote(str(field.column)) for field in self._fields}
        sql = (
            f"INSERT INTO {quote(self._table)} ({', '.join(names.values())}) "
            f"VALUES ({', '.join(['%s'] * len(names))})"
        )
        if or_update_all_but is not None:
            replaced = (column for name, column in names.items() if name not in or_update_all_but)
            assignments = ", ".join(f"{column} = EXCLUDED.{column}" for column in replaced)
            sql += f" ON CONFLICT (id) DO UPDATE SET {assignments}"
        with self._connection.cursor() as cursor:
            cursor.executemany(sql, self._rows)

    def _column(self, field: "models.Field[Any, Any]", rows: Sequence[Values]) -> Iterable[Any]:
        name, connection = field.attname, self._connection
        if name not in rows[0]:
            return repeat(field.get_db_prep_save(field.get_default(), connection), len(rows))
        values = [row[name] for row in rows]
        if isinstance(field, _PLAIN):
            return values
        # Most values repeat, and each is converted once.
        is_json = isinstance(field, models.JSONField)
        keys = list(map(msgspec.json.encode, values)) if is_json else values
        distinct = dict(zip(keys, values, strict=True))
        convert: Callable[[Any], Any] = partial(field.get_db_prep_save, connection=connection)
        if isinstance(field, models.DateTimeField):
            convert = connection.ops.adapt_datetimefield_value  # Ours need none of its checks.
        ready = {key: convert(value) for key, value in distinct.items()}
        return map(ready.__getitem__, keys)
