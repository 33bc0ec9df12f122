"""The plain things in Claude Code's rows: ids, times, text and usage."""

from datetime import UTC, datetime
from typing import Any

from sessions_app.mirrors.transcripts.reading import Row
from sessions_app.values import Usage

TITLE = "Claude Code"
_LARGEST_COUNT = 10**12


def child_id(session: str, agent: str) -> str:
    return f"{session}:{agent}"


def session_of(external_id: str) -> str:
    """The id of the root, whose process also runs its subagents."""
    return external_id.partition(":")[0]


def string(row: Any, key: str) -> str:
    value = row.get(key) if isinstance(row, dict) else None
    return value if isinstance(value, str) else ""


def table(row: Row, key: str) -> Row:
    value = row.get(key)
    return value if isinstance(value, dict) else {}


def count(row: Row, key: str) -> int:
    value = row.get(key)
    return int(value) if isinstance(value, int | float) and 0 <= value < _LARGEST_COUNT else 0


def time_of(row: Row) -> int:
    moment = datetime.fromisoformat(row["timestamp"])
    moment = moment if moment.tzinfo else moment.replace(tzinfo=UTC)
    if not 1970 < moment.year < 9000:
        raise ValueError("The time is out of range.")
    return round(moment.timestamp() * 1000)


def text_of(content: Any) -> str:
    """A message's or a result's content, which is a string or a list of blocks."""
    if not isinstance(content, list):
        return content if isinstance(content, str) else ""
    return "\n".join(
        string(block, "text") if block["type"] == "text" else f"[{block['type']}]"
        for block in content
    )


def tagged(text: str, tag: str) -> str:
    """What stands between `<tag>` and the last `</tag>`."""
    return text.partition(f"<{tag}>")[2].rpartition(f"</{tag}>")[0].strip()


def usage_of(message: Row) -> Usage | None:
    """Unknown unless its counts are numbers. Zeros stand in for those that no provider gave."""
    usage = table(message, "usage")
    counts = [value for key, value in usage.items() if key.endswith("put_tokens")]
    if not counts or not all(isinstance(each, int | float | None) for each in counts):
        return None
    found = Usage(
        input=count(usage, "input_tokens"),
        cache_read=count(usage, "cache_read_input_tokens"),
        cache_write=count(usage, "cache_creation_input_tokens"),
        output=count(usage, "output_tokens"),
        reasoning=count(table(usage, "output_tokens_details"), "thinking_tokens"),
    )
    return found if found.total else None
