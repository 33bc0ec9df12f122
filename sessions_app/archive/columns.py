"""Lets the export format take in a model's new columns by itself."""

from collections.abc import Callable
from datetime import datetime
from typing import Annotated, Any, Literal, TypeVar, cast

import msgspec
from django.db import models
from msgspec import Meta, Struct

Shape = TypeVar("Shape", bound=Struct)

Time = Annotated[datetime, Meta(tz=True)]
Count = Annotated[int, Meta(ge=0, lt=2**30)]
BigCount = Annotated[int, Meta(ge=0, lt=2**53)]
Amount = Annotated[float, Meta(ge=0, le=1e300)]

# JSON and links are missing on purpose: a file's value for one must be checked by hand.
_PLAIN: dict[str, Any] = {
    "BinaryField": bytes,
    "BooleanField": bool,
    "CharField": str,
    "DateTimeField": Time,
    "FloatField": Amount,
    "PositiveBigIntegerField": BigCount,
    "PositiveIntegerField": Count,
    "PositiveSmallIntegerField": Annotated[int, Meta(ge=0, lt=2**15)],
    "TextField": str,
}

# For each exported model: its shape in the file, and the columns that are left out of it.
TABLES: dict[type[models.Model], tuple[type[Struct], set[str]]] = {}


def rows_of(model: type[models.Model], left_out: str) -> Callable[[type[Shape]], type[Shape]]:
    """Adds each plain column that the class neither declares nor leaves out.

    It gets the model's default, so that a file written before the column existed is still read.
    """

    def extend(declared: type[Shape]) -> type[Shape]:
        known = {*declared.__struct_fields__, *left_out.split()}
        added = [
            (column.attname, _type_of(column), msgspec.field(default_factory=column.get_default))
            for column in model._meta.concrete_fields
            if column.attname not in known and column.get_internal_type() in _PLAIN
        ]
        shape = msgspec.defstruct(
            declared.__name__, added, bases=(declared,), module=declared.__module__, kw_only=True
        )
        TABLES[model] = shape, set(left_out.split())
        return cast(type[Shape], shape)

    return extend


def _type_of(column: "models.Field[Any, Any]") -> Any:
    plain = _PLAIN[column.get_internal_type()]
    if column.choices:
        words = [word for word, _ in column.flatchoices] + [""] * column.blank
        plain = Literal[tuple(words)]
    elif column.max_length:
        plain = Annotated[plain, Meta(max_length=column.max_length)]
    return plain | None if column.null else plain
