"""Querysets whose SQL is built once.

Django takes several times longer to build a small query than the database takes to answer it, and
every change of state runs the same few. Only such hot queries belong here:

    @prepared
    def open_turns(session_id: UUID) -> QuerySet[Turn]:
        return Turn.objects.filter(session=session_id, ended_at=None)

    open_turns(session.pk)  # A list.

An argument is an id, an int, None, or a list for an `in` lookup. The function is called once, with
placeholders for all but None, so it can only pass them on to lookups.
"""

from __future__ import annotations

from collections.abc import Callable
from copy import copy
from functools import lru_cache, wraps
from itertools import count, islice
from typing import Any, ParamSpec, TypeVar

from django.core.exceptions import EmptyResultSet
from django.db import DEFAULT_DB_ALIAS, connections
from django.db.models import Expression, Field, QuerySet, UUIDField

P = ParamSpec("P")
Row = TypeVar("Row")

# A query is built once for each length of its lists.
MAX_SHAPES = 32
_ID: Field[Any, Any] = UUIDField()


def prepared(build: Callable[P, QuerySet[Any, Row]]) -> Callable[P, list[Row]]:
    @lru_cache(MAX_SHAPES)
    def statement(*sizes: int | None) -> _Statement | None:
        slots = (_Slot(index) for index in count())
        placeholders: Any = [
            None if size is None else _Placeholder(list(islice(slots, size))) for size in sizes
        ]
        try:
            return _Statement(build(*placeholders))  # type: ignore[call-arg]
        except EmptyResultSet:
            return None

    @wraps(build)
    def run(*arguments: P.args, **by_name: P.kwargs) -> list[Row]:
        assert not by_name, "a prepared query takes its arguments by position"
        lists = [given if isinstance(given, list | None) else [given] for given in arguments]
        found = statement(*(None if values is None else len(values) for values in lists))
        return found.run([value for values in lists for value in values or ()]) if found else []

    return run


class _Slot(int):
    """Among a statement's parameters, the index of the value that goes there."""


class _Placeholder(Expression):
    def __init__(self, slots: list[_Slot]) -> None:
        super().__init__(output_field=Field())
        self.slots = slots

    def as_sql(self, compiler: Any, connection: Any) -> tuple[str, tuple[int, ...]]:
        if not self.slots:
            raise EmptyResultSet
        return ", ".join(["%s"] * len(self.slots)), tuple(self.slots)


class _Statement:
    def __init__(self, queryset: QuerySet[Any, Any]) -> None:
        self._queryset = queryset
        self._compiler = queryset.query.get_compiler(DEFAULT_DB_ALIAS)
        self._sql, self._parameters = self._compiler.as_sql()
        self._converters = self._compiler.get_converters([c[0] for c in self._compiler.select])

    def run(self, values: list[Any]) -> list[Any]:
        """Django's own code fetches the rows, through copies that no other thread shares."""
        connection = connections[DEFAULT_DB_ALIAS]
        values = [v if isinstance(v, int) else _ID.get_db_prep_value(v, connection) for v in values]
        bound = [values[p] if isinstance(p, _Slot) else p for p in self._parameters]
        compiler: Any = copy(self._compiler)
        compiler.connection, compiler.as_sql = connection, lambda: (self._sql, bound)
        compiler.get_converters = lambda _: self._converters
        queryset: Any = self._queryset.all()
        queryset.query.get_compiler = lambda *_, **__: compiler
        return list(queryset)
