"""The stored shapes that both versions share, and checking JSON against a shape."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Meta, Struct, field

from sessions_app.mirrors.opencode.reading.transcript import Text
from sessions_app.text import clip_middle
from sessions_app.values import Usage
from sessions_app.vocabulary import TASK_TOOL, PartType

# Up to the year 5138, so that every time fits a datetime.
Time = Annotated[int, Meta(ge=0, le=10**14)]
Count = Annotated[int, Meta(ge=-(10**12), le=10**12)]
Dollars = Annotated[float, Meta(ge=0, le=10**9)]
Id = Annotated[str, Meta(max_length=150)]
Json = dict[str, Any]
Shape = TypeVar("Shape")

MAX_OTHER_CHARACTERS = 10_000
TOOL_NAMES = {"bash": "shell", "subagent": TASK_TOOL}
_BOOKKEEPING = {"id", "sessionID", "messageID", "type", "time"}


class Unreadable(Exception):
    """The message gives the place and the cause."""


class Times(Struct):
    created: Time
    updated: Time | None = None
    completed: Time | None = None


class Location(Struct):
    directory: str = ""


class SessionInfo(Struct):
    id: Id
    time: Times
    parent_id: Id | None = field(name="parentID", default=None)
    title: str | None = None
    directory: str = ""
    location: Location | None = None


class Cache(Struct):
    read: Count = 0
    write: Count = 0


class Tokens(Struct):
    input: Count = 0
    output: Count = 0
    reasoning: Count = 0
    total: Count | None = None
    cache: Cache = field(default_factory=Cache)


def checked(value: Any, shape: type[Shape]) -> Shape:
    try:
        return msgspec.convert(value, shape, strict=False)
    except msgspec.ValidationError as error:
        raise Unreadable(str(error).replace("`$.", "`")) from None


@contextmanager
def within(place: str) -> Iterator[None]:
    try:
        yield
    except Unreadable as error:
        raise Unreadable(f"{place}: {error}") from None


def session_fields(info: Any) -> Json:
    if info is None:
        return {}
    with within("the session's info"):
        session = checked(info, SessionInfo)
    return {
        "external_id": session.id,
        "parent_id": session.parent_id or "",
        "title": session.title or "",
        "directory": session.location.directory if session.location else session.directory,
        "created": session.time.created,
        "updated": session.time.updated or 0,
    }


def usage_of(tokens: Tokens | None) -> Usage | None:
    """opencode stores zeros where the provider reported nothing."""
    if tokens is None:
        return None
    billed = [tokens.input, tokens.cache.read, tokens.cache.write, tokens.output]
    # Reasoning is counted apart from the output, unless the total shows otherwise.
    if tokens.total != sum(billed):
        billed[-1] += tokens.reasoning
    usage = Usage(*(max(0, count) for count in [*billed, tokens.reasoning]))
    return usage if usage.total else None


def model_name(provider: str, model: str) -> str:
    return "/".join(filter(None, [provider, model]))


def other(key: str, stored: Json) -> Text:
    rest = {name: value for name, value in stored.items() if name not in _BOOKKEEPING}
    text = rest["text"] if list(rest) == ["text"] else None
    if not isinstance(text, str):
        text = json.dumps(rest, ensure_ascii=False, indent=2, sort_keys=True) if rest else ""
    name = str(stored.get("type") or "unnamed")
    return Text(key, PartType.OTHER, clip_middle(text, MAX_OTHER_CHARACTERS), name)


def string(mapping: Json, *names: str) -> str:
    """The first of these fields that holds text. Tools fill their metadata as they please."""
    return next((mapping[name] for name in names if isinstance(mapping.get(name), str)), "")


def integer(mapping: Json, name: str) -> int | None:
    try:
        return checked(mapping.get(name), int)
    except Unreadable:
        return None
