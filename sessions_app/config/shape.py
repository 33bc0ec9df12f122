"""Checks parsed TOML against the schema. msgspec would refuse the same values, but its messages
leave out the names of tables, and it has no suggestions."""

import json
import re
from typing import Any

from msgspec import inspect

from sessions_app.config.errors import WrongValue, suggest
from sessions_app.config.schema import Config

_TOML_NAMES = {
    bool: "true or false",
    int: "a whole number",
    float: "a number",
    str: "text in quotes",
    list: "a list",
    dict: "a table",
}


def check_shape(document: dict[str, Any]) -> None:
    _check(document, inspect.type_info(Config), "")


def join(parent: str, name: str) -> str:
    written = name if re.fullmatch(r"[\w-]+", name, re.ASCII) else json.dumps(name)
    return f"{parent}.{written}" if parent else written


def _check(value: Any, expected: inspect.Type, key: str) -> None:
    match expected:
        case inspect.UnionType(types=(present, _)):  # Optional, and TOML has no null.
            _check(value, present, key)
        case inspect.StructType():
            _check_table(value, expected, key)
        case inspect.DictType():
            _require(value, dict, key)
            for name, item in value.items():
                _check(item, expected.value_type, join(key, name))
        case inspect.ListType():
            _check_list(value, expected, key)
        case inspect.LiteralType():
            _check_word(value, list(map(str, expected.values)), key)
        case inspect.EnumType():
            _check_word(value, [word.value for word in expected.cls], key)
        case inspect.IntType() | inspect.FloatType():
            _check_number(value, expected, key)
        case inspect.StrType():
            _require(value, str, key)
        case inspect.BoolType():
            _require(value, bool, key)


def _check_word(value: Any, words: list[str], key: str) -> None:
    if value not in words:
        if type(value) is not str:
            raise WrongValue(key, f"must be text in quotes: {' or '.join(map(json.dumps, words))}.")
        raise WrongValue(key, f"{json.dumps(value)} is not known. {suggest(value, words)}")


def _check_table(value: Any, expected: inspect.StructType, key: str) -> None:
    _require(value, dict, key)
    fields = {field.name: field for field in expected.fields}
    for name, item in value.items():
        if name not in fields:
            advice = _where_it_belongs(name) or suggest(name, fields)
            raise WrongValue(join(key, name), f"there is no such setting. {advice}")
        _check(item, fields[name].type, join(key, name))
    for name, field in fields.items():
        if field.required and name not in value:
            raise WrongValue(join(key, name), "this setting is required.")


def _check_list(value: Any, expected: inspect.ListType, key: str) -> None:
    if isinstance(value, dict) and isinstance(expected.item_type, inspect.StructType):
        raise WrongValue(key, f"there can be several, so write each as [[{key}]].")
    _require(value, list, key)
    for index, item in enumerate(value):
        _check(item, expected.item_type, f"{key}[{index}]")


def _check_number(value: Any, expected: inspect.IntType | inspect.FloatType, key: str) -> None:
    if type(value) is not int:
        _require(value, int if isinstance(expected, inspect.IntType) else float, key)
    # Written with `not`, so that nan fails too.
    if expected.gt is not None and not value > expected.gt:
        raise WrongValue(key, f"must be more than {expected.gt}, not {value}.")
    if expected.ge is not None and not value >= expected.ge:
        raise WrongValue(key, f"must be at least {expected.ge}, not {value}.")
    if expected.le is not None and not value <= expected.le:
        raise WrongValue(key, f"must be at most {expected.le}, not {value}.")


def _require(value: Any, kind: type, key: str) -> None:
    # Only the value's kind is shown, since it may be a key that was pasted in the wrong place.
    if type(value) is not kind:
        found = _TOML_NAMES.get(type(value), "a date or time")
        raise WrongValue(key, f"must be {_TOML_NAMES[kind]}, not {found}.")


def _where_it_belongs(name: str) -> str:
    """For a right name under the wrong heading."""
    config = inspect.type_info(Config)
    assert isinstance(config, inspect.StructType)
    for section in config.fields:
        match section.type:
            case inspect.DictType(value_type=table):
                heading = f"[{section.name}.NAME]"
            case inspect.ListType(item_type=table):
                heading = f"[[{section.name}]]"
            case table:
                heading = f"[{section.name}]"
        names = [field.name for field in getattr(table, "fields", ())]
        # "url" and "name" are more often a slip for a neighbour, such as base_url.
        if name in names and name not in ("url", "name"):
            return f"It belongs under {heading}."
    return ""
