"""Tells which of opencode's formats a file's values are in, and reads the sessions in them."""

import re
from collections import defaultdict
from typing import Any

from sessions_app.mirrors.opencode import reading
from sessions_app.mirrors.opencode.reading import Transcript, Unreadable
from sessions_app.mirrors.sources import unrecognized
from sessions_app.refusals import Invalid

_SESSION_PATH = re.compile(r"/session/(ses_\w{1,100})/")


def recognizes(values: list[Any]) -> bool:
    """By the first value alone, so that a fault further on is reported with its place."""
    value, _ = _unwrap(values[0])
    first = value[:1] if isinstance(value, list) else [value]
    return all(_is_export(item) or _generation(item) for item in first)


def sessions_in(values: list[Any]) -> list[tuple[Transcript, Any]]:
    """Each with the JSON that it was read from."""
    exports: list[dict[str, Any]] = []
    # Loose messages, by the session that they name.
    loose: dict[str, list[Any]] = defaultdict(list)
    for number, wrapped in enumerate(values, 1):
        value, session = _unwrap(wrapped)
        items = value if isinstance(value, list) else [value]
        for index, item in enumerate(items):
            if _is_export(item):
                exports.append(item)
            elif _generation(item):
                loose[_session_of(item) or session].append(item)
            else:
                place = f"JSON value {number}" if len(values) > 1 else "The top level"
                place += f", item {index + 1}" if items is value else ""
                raise unrecognized(place, item)
    try:
        found: list[tuple[Transcript, Any]] = [
            (_read(each["info"], each["messages"]), each) for each in exports
        ]
        found += [(_read(None, _oldest_first(each), name), each) for name, each in loose.items()]
    except Unreadable as error:
        raise Invalid(f"In {error}.") from None
    if not found:
        raise Invalid("The top level: the list holds no messages.")
    return found


def _unwrap(value: Any) -> tuple[Any, str]:
    """Takes off a recorded request and 2.x's envelope. Returns the session that was asked for."""
    session = ""
    if isinstance(value, dict) and "request" in value and "response" in value:
        asked = _SESSION_PATH.search(str(value["request"]))
        value, session = value["response"], asked[1] if asked else ""
    if isinstance(value, dict) and "data" in value and value.keys() <= {"data", "cursor"}:
        value = value["data"]
    return value, session


def _is_export(value: Any) -> bool:
    has_both = isinstance(value, dict) and isinstance(value.get("info"), dict)
    return has_both and isinstance(value.get("messages"), list)


def _generation(message: Any) -> int | None:
    if not isinstance(message, dict):
        return None
    if isinstance(message.get("info"), dict) and "parts" in message:
        return 1
    is_flat = "time" in message and not message.keys().isdisjoint({"type", "content", "text"})
    return 2 if is_flat and "payload" not in message else None


def _session_of(message: dict[str, Any]) -> str:
    named = message["info"].get("sessionID") if _generation(message) == 1 else None
    return named if isinstance(named, str) and len(named) <= 150 else ""


def _oldest_first(messages: list[Any]) -> list[Any]:
    """2.x lists the newest first, unless it is asked not to."""
    times = [
        (m["info"] if _generation(m) == 1 else m).get("time") for m in (messages[0], messages[-1])
    ]
    first, last = (time.get("created") if isinstance(time, dict) else None for time in times)
    backwards = isinstance(first, int) and isinstance(last, int) and first > last
    return messages[::-1] if backwards else messages


def _read(info: Any, messages: list[Any], session: str = "") -> Transcript:
    generation = next(
        filter(None, map(_generation, messages)), 2 if "location" in (info or {}) else 1
    )
    transcript = reading.read(generation, info, messages)
    transcript.external_id = transcript.external_id or session
    if info is None and not transcript.first_key:
        raise Unreadable("the list of messages: none of them is a prompt or a reply")
    return transcript
