"""For what a process must have only one of, such as a thread and its queue."""

from collections.abc import Callable
from functools import cache, wraps
from threading import Lock
from typing import TypeVar

T = TypeVar("T")


def singleton(make: Callable[[], T]) -> Callable[[], T]:
    """`cache` alone gives each of the threads that come first together a value of its own."""
    cached, lock = cache(make), Lock()

    @wraps(make, updated=())
    def get() -> T:
        with lock:
            return cached()

    return get
