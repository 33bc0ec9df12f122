"""Refuses values that have an option's type and are still of no use."""

import math
from pathlib import PurePosixPath

from sessions_app.refusals import Invalid
from sessions_app.text import clip, storable

MAX_TEXT_CHARACTERS = 65_536
MAX_ITEMS = 500
MAX_ITEM_CHARACTERS = 1000
MAX_RETRIES = 100


def require_budget(budget: float | None) -> float | None:
    if budget is not None and not (math.isfinite(budget) and budget > 0):
        raise Invalid("budget_usd must be a number above zero.")
    return budget


def retries(name: str, count: int) -> None:
    if not 0 <= count <= MAX_RETRIES:
        raise Invalid(f"{name} must be from 0 to {MAX_RETRIES}.")


def text(name: str, value: str) -> None:
    if len(value) > MAX_TEXT_CHARACTERS:
        raise Invalid(f"{name} is over {MAX_TEXT_CHARACTERS:,} characters.")
    if storable(value) != value:
        raise Invalid(f"{name} holds a NUL or half of a surrogate pair.")


def command(name: str, value: str) -> None:
    text(name, value)
    if value.isspace():
        raise Invalid(f"{name} is blank. Give a command, or nothing at all.")


def lines(name: str, items: list[str] | None) -> None:
    if len(items or ()) > MAX_ITEMS:
        raise Invalid(f"{name} has over {MAX_ITEMS} entries.")
    for item in items or ():
        if len(item) > MAX_ITEM_CHARACTERS:
            raise Invalid(f"An entry of {name} is over {MAX_ITEM_CHARACTERS:,} characters.")
        if not item.strip() or not item.isprintable():
            raise Invalid(f"An entry of {name} must be one line of text, not {clip(item, 80)!r}.")


def inner_paths(name: str, items: list[str]) -> None:
    lines(name, items)
    for item in items:
        path = PurePosixPath(item)
        if path.is_absolute() or ".." in path.parts or item.startswith("~/"):
            raise Invalid(f"{name} takes paths inside the workspace, not {clip(item, 80)!r}.")
