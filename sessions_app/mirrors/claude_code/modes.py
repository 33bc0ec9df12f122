"""Keeps a session's permission mode on Resume. Claude Code would take that of its settings."""

from collections.abc import Sequence
from pathlib import Path

from sessions_app.mirrors.claude_code import rows
from sessions_app.mirrors.transcripts import lines

_OPTION, _FIELD = "--permission-mode", "permissionMode"
_CHOOSING = (_OPTION, "--dangerously-skip-permissions")
# Not "bypassPermissions": only whoever writes the settings may lift every check.
_KEPT = ("plan", "default", "manual", "dontAsk", "acceptEdits", "auto")


def options_to_keep(transcript: Path, command: Sequence[str]) -> list[str]:
    """A mode in `command` goes first, unless the session was only to plan."""
    mode = _last_mode(transcript)
    is_chosen = any(word.startswith(_CHOOSING) for word in command)
    return [_OPTION, mode] if mode == "plan" or (mode in _KEPT and not is_chosen) else []


def _last_mode(transcript: Path) -> str:
    mode = ""
    with transcript.open("rb") as file:
        for line, _ in lines.lines_of(file):
            if _FIELD.encode() in line:
                mode = rows.string(lines.row_in(line), _FIELD) or mode
    return mode
