"""Plain SQL, for the few statements that run at every step or for every open page.

Building a queryset costs several times what the database then takes to answer it. Anything that
is not on such a path uses the ORM. A statement here must suit both databases, and takes every
value as a parameter.
"""

import json
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from datetime import UTC, datetime
from functools import cache
from typing import Any, NamedTuple, TypeVar
from uuid import UUID

from django.db import DEFAULT_DB_ALIAS, connections, models
from django.db.backends.base.base import BaseDatabaseWrapper

M = TypeVar("M", bound=models.Model)
Names = tuple[str, ...]

# SQLite takes 999 parameters in its oldest builds, and far more since.
_MOST_PARAMETERS = 999
IDS_PER_STATEMENT = 500
# Fields whose values a driver takes as they are.
_PLAIN = {
    *(models.CharField, models.TextField, models.BooleanField, models.FloatField),
    *(models.PositiveIntegerField, models.PositiveBigIntegerField, models.IntegerField),
}
_UUID: "models.UUIDField[UUID, UUID]" = models.UUIDField()
_TIME: "models.DateTimeField[datetime, datetime]" = models.DateTimeField()


def rows(statement: str, *parameters: Any) -> list[tuple[Any, ...]]:
    """As the driver gives them. `values` also converts ids, times and JSON."""
    database = _database()
    with database.cursor() as cursor:
        cursor.execute(statement, _prepared(parameters, database))
        return list(cursor.fetchall())


def execute(statement: str, *parameters: Any) -> int:
    """Returns how many rows it changed."""
    database = _database()
    with database.cursor() as cursor:
        cursor.execute(statement, _prepared(parameters, database))
        return int(cursor.rowcount)


def values(model: type[models.Model], names: Names, clause: str, *parameters: Any) -> list[Any]:
    """A list of the named fields for each row. `clause` is all that follows the table's name."""
    select, converters = _reading(model, names, clause.startswith("JOIN"))
    found = list(map(list, rows(f"{select} {clause}", *parameters)))
    for row in found:
        for at, convert in converters:
            if row[at] is not None:
                row[at] = convert(row[at])
    return found


def fetch(model: type[M], clause: str, *parameters: Any, defer: Names = ()) -> list[M]:
    names = _all_but(model, defer)
    return [
        model.from_db(DEFAULT_DB_ALIAS, names, row)
        for row in values(model, names, clause, *parameters)
    ]


def get(model: type[M], pk: Any, defer: Names = ()) -> M:
    for row in fetch(model, f"WHERE {_key(model)} = %s", as_id(model, pk), defer=defer):
        return row
    raise model.DoesNotExist(f"There is no {model.__name__} {pk}.")  # type: ignore[attr-defined]


def insert(new: Sequence[models.Model], on_conflict: str = "") -> None:
    """Rows of one model. Where the database numbers them, they are not told their numbers."""
    if new:
        names = _to_insert(type(new[0]))
        each = [[vars(row)[name] for name in names] for row in new]
        insert_values(type(new[0]), names, each, on_conflict)
        for row in new:
            row._state.adding = False


def insert_values(
    model: type[models.Model], names: Names, new: Sequence[Sequence[Any]], on_conflict: str = ""
) -> None:
    """A value of each named field for each row. No default is filled in, and no key may repeat."""
    (statement, fields), database = _inserting(model, names), _database()
    marks, at_once = f"({', '.join(['%s'] * len(fields))})", _MOST_PARAMETERS // len(fields)
    # Not `executemany`, for which psycopg sets up a pipeline that costs more than a few rows do.
    for at in range(0, len(new), at_once):
        some = new[at : at + at_once]
        parameters = [value for row in some for value in _to_store(fields, row, database)]
        with database.cursor() as cursor:
            cursor.execute(
                f"{statement} {', '.join([marks] * len(some))} {on_conflict}", parameters
            )


def overwriting(key: str, names: Iterable[str]) -> str:
    """For `insert`: a row that is there already gets these columns' new values."""
    assignments = ", ".join(f'"{name}" = excluded."{name}"' for name in names)
    return f'ON CONFLICT ("{key}") DO UPDATE SET {assignments}'


def update(model: type[models.Model], pks: Collection[Any], /, **changed: Any) -> None:
    """Gives all these rows the same values. A foreign key is named as `worker_id` is."""
    statement, fields = _updating(model, tuple(changed))
    database = _database()
    new = _to_store(fields, changed.values(), database)
    for batch in batches([as_id(model, pk) for pk in pks]):
        execute(f"{statement} {one_of(batch)}", *new, *batch)


def save(row: models.Model, names: Iterable[str]) -> None:
    """As `row.save(update_fields=names)`, which it leaves an expression to."""
    _, fields = _updating(type(row), tuple(names))
    changed = {field.attname: getattr(row, field.attname) for field in fields}
    if any(hasattr(value, "resolve_expression") for value in changed.values()):
        row.save(update_fields=changed)
    else:
        update(type(row), [row.pk], **changed)


def as_id(model: type[models.Model], pk: Any) -> Any:
    """For an id from a caller, who may give it as text. SQLite stores it in another spelling."""
    return model._meta.pk.to_python(pk)


def batches(items: Collection[Any]) -> Iterator[list[Any]]:
    """As many at a time as one statement may name."""
    listed = list(items)
    return (listed[at : at + IDS_PER_STATEMENT] for at in range(0, len(listed), IDS_PER_STATEMENT))


def one_of(items: Collection[Any]) -> str:
    """The test for a parameter to each item. There must be one at least."""
    return f"IN ({', '.join(['%s'] * len(items))})"


def locking(options: str = "") -> str:
    """Ends a SELECT. A transaction on SQLite has the one write lock already."""
    return "" if _database().vendor == "sqlite" else f"FOR NO KEY UPDATE {options}"


def now() -> datetime:
    """By the database's clock, on which every machine agrees."""
    on_sqlite = _database().vendor == "sqlite"
    clock = "strftime('%%Y-%%m-%%d %%H:%%M:%%f', 'now')" if on_sqlite else "statement_timestamp()"
    return _aware(_TIME.to_python(rows(f"SELECT {clock}")[0][0]))


def _database() -> BaseDatabaseWrapper:
    return connections[DEFAULT_DB_ALIAS]


def _prepared(parameters: Iterable[Any], database: BaseDatabaseWrapper) -> list[Any]:
    return [
        _UUID.get_db_prep_value(value, database)
        if isinstance(value, UUID)
        else _TIME.get_db_prep_value(value, database)
        if isinstance(value, datetime)
        else value
        for value in parameters
    ]


def _to_store(fields: list[Any], row: Iterable[Any], database: BaseDatabaseWrapper) -> list[Any]:
    return [
        value if value is None or type(field) in _PLAIN else field.get_db_prep_save(value, database)
        for field, value in zip(fields, row, strict=True)
    ]


class _Reading(NamedTuple):
    select: str
    converters: list[tuple[int, Callable[[Any], Any]]]


@cache
def _reading(model: type[models.Model], names: Names, is_joined: bool) -> _Reading:
    fields, table = _fields(model, names), model._meta.db_table
    # Only where it is needed, since each use of a statement costs by its length.
    prefix = f"{table}." if is_joined else ""
    columns = ", ".join(f'{prefix}"{field.column}"' for field in fields)
    converters = [(at, convert) for at, field in enumerate(fields) if (convert := _reader(field))]
    return _Reading(f"SELECT {columns} FROM {table}", converters)


def _reader(field: Any) -> Callable[[Any], Any] | None:
    while field.is_relation:
        field = field.target_field
    if isinstance(field, models.JSONField):
        return json.loads
    if isinstance(field, models.UUIDField):
        return field.to_python
    return _aware if isinstance(field, models.DateTimeField) else None


def _aware(time: datetime) -> datetime:
    """SQLite stores UTC with no zone."""
    return time if time.tzinfo else time.replace(tzinfo=UTC)


@cache
def _to_insert(model: type[models.Model]) -> Names:
    fields = model._meta.concrete_fields
    return tuple(field.attname for field in fields if not isinstance(field, models.AutoField))


@cache
def _inserting(model: type[models.Model], names: Names) -> tuple[str, list[Any]]:
    fields = _fields(model, names)
    columns = ", ".join(f'"{field.column}"' for field in fields)
    return f"INSERT INTO {model._meta.db_table} ({columns}) VALUES", fields


@cache
def _updating(model: type[models.Model], names: Names) -> tuple[str, list[Any]]:
    fields = _fields(model, names)
    assignments = ", ".join(f'"{field.column}" = %s' for field in fields)
    return f"UPDATE {model._meta.db_table} SET {assignments} WHERE {_key(model)}", fields


@cache
def _all_but(model: type[models.Model], left_out: Names) -> Names:
    return tuple(f.attname for f in model._meta.concrete_fields if f.name not in left_out)


def _fields(model: type[models.Model], names: Names) -> list[Any]:
    return [model._meta.get_field(name) for name in names]


def _key(model: type[models.Model]) -> str:
    return f'"{model._meta.pk.column}"'
