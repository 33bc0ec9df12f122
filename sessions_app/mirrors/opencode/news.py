"""What an event means to the watcher. Only text is taken from events; the rest is read anew."""

from typing import Any, NamedTuple

from sessions_app.mirrors.opencode.reading.shapes import Json, string
from sessions_app.mirrors.opencode.reading.v2 import text_key


class News(NamedTuple):
    session_id: str = ""
    # The key of a text that begins, or that `delta` goes on with.
    text_key: str = ""
    delta: str | None = None
    # A permission request that was granted.
    approved: str = ""


def from_v1(event: Any) -> News:
    payload = _object(event, "payload")
    facts = _object(payload, "properties")
    session_id, part = string(facts, "sessionID"), _object(facts, "part")
    match payload.get("type"):
        case "message.part.delta" if facts.get("field") == "text":
            return News(session_id, string(facts, "partID"), string(facts, "delta"))
        case "message.part.updated" if part.get("text") == "" and "end" not in _object(
            part, "time"
        ):
            return News(session_id, string(part, "id"))
        case _:
            return _plain(string(payload, "type"), facts)


def from_v2(event: Any) -> News:
    facts = _object(event, "data")
    type = string(event, "type") if facts else ""
    match type.split("."):
        case ["session", "text" | "reasoning" as kind, "started" | "delta" as stage]:
            key = text_key(string(facts, "assistantMessageID"), kind, facts.get("ordinal", 0))
            delta = string(facts, "delta") if stage == "delta" else None
            return News(string(facts, "sessionID"), key, delta)
        case [*_, "delta"]:
            return News()
        case _:
            return _plain(type, facts)


def _plain(type: str, facts: Json) -> News:
    granted = type == "permission.replied" and string(facts, "reply", "decision") != "reject"
    return News(string(facts, "sessionID"), approved=string(facts, "requestID") if granted else "")


def _object(holder: Any, name: str) -> Json:
    value = holder.get(name) if isinstance(holder, dict) else None
    return value if isinstance(value, dict) else {}
