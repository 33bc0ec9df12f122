"""Kept for programs written against version 1.0. Turnwatch itself uses plain querysets."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from typing import Any, ParamSpec, TypeVar

from django.db.models import QuerySet

P = ParamSpec("P")
Row = TypeVar("Row")

MAX_SHAPES = 32


def prepared(build: Callable[P, QuerySet[Any, Row]]) -> Callable[P, list[Row]]:
    """Makes a function that returns a queryset return its rows."""

    @wraps(build)
    def run(*arguments: P.args, **by_name: P.kwargs) -> list[Row]:
        return list(build(*arguments, **by_name))

    return run
