"""Where a session comes from: a parent, a fork or a rewind."""

import re
from contextlib import suppress
from pathlib import PurePath

from sessions_app.mirrors.codex.shapes import SessionMeta, Spawned, convert

# A rewind goes on in a new file, whose name has a second id.
_REWOUND = re.compile(r"-[0-9a-f]{12}_[0-9a-f-]{36}$")
# A UUID of version 7 begins with the time at which it was made.
_MADE_AT = re.compile(r"[0-9a-f]{8}-[0-9a-f]{4}(?=-7)")


def thread_of(external_id: str) -> str:
    """The id by which Codex knows the session."""
    return external_id.partition("_")[0]


def parent_of(meta: SessionMeta) -> str:
    with suppress(LookupError, TypeError, ValueError):
        return convert(meta.source["subagent"]["thread_spawn"], Spawned).parent_thread_id
    return meta.parent_thread_id or ""


def has_forebear(meta: SessionMeta) -> bool:
    return bool(meta.forked_from_id or parent_of(meta))


def is_rewound(meta: SessionMeta, path: PurePath) -> bool:
    continues = meta.history_base is not None and not meta.forked_from_id
    return continues or bool(_REWOUND.search(path.stem))


def is_copied(turn_id: str, meta: SessionMeta) -> bool:
    """Older forks and subagents begin with another session's turns, under new timestamps."""
    turn, session = _MADE_AT.match(turn_id), _MADE_AT.match(meta.id)
    if turn is None or session is None:
        return False
    return turn[0] < session[0] and has_forebear(meta)


def origin(meta: SessionMeta, path: PurePath) -> str:
    if is_rewound(meta, path):
        return (
            f"A person rewound Codex's session {meta.id}. What came before is a session of its own."
        )
    if meta.forked_from_id and not parent_of(meta):
        return f"This is a fork of Codex's session {meta.forked_from_id}."
    return ""
