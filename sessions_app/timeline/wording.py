"""Short phrases that several views share."""

import re
from pathlib import PurePath
from typing import Any

from sessions_app import tools
from sessions_app.models import Part
from sessions_app.text import clip
from sessions_app.vocabulary import ErrorKind

_MARKS = re.compile(r"^#{1,6} |^```.*|`|(?<![\w/*])\*\*(?=\w)|(?<=[\w.:])\*\*(?![\w/*])")
# A shorter opening line, such as "Summary" or "Done.", says too little by itself.
_TELLING_CHARACTERS = 16

# Per kind: a label, and a heading for the sessions that it ended.
_CAUSES: dict[str, tuple[str, str]] = {
    ErrorKind.TRANSPORT: ("Connection dropped", "Connection to {} dropped"),
    ErrorKind.TIMEOUT: ("Timed out", "Requests to {} timed out"),
    ErrorKind.INCOMPLETE: ("Reply ended early", "Replies from {} ended early"),
    ErrorKind.PROTOCOL: ("Broken stream", "Streams from {} were broken"),
    ErrorKind.RATE_LIMIT: ("Rate limited", "Rate limited by {}"),
    ErrorKind.UNAVAILABLE: ("Provider unavailable", "Service at {} was unavailable"),
    ErrorKind.QUOTA: ("Quota spent", "Quota at {} is spent"),
    ErrorKind.AUTH: ("Credentials refused", "Credentials refused by {}"),
    ErrorKind.INVALID_REQUEST: ("Request rejected", "Request rejected by {}"),
    ErrorKind.CONTEXT_OVERFLOW: ("Context full", "The context window overflowed"),
    ErrorKind.SAFETY: ("Blocked", "Reply blocked by {}"),
    ErrorKind.EMPTY: ("Empty reply", "The model gave no answer"),
    ErrorKind.TOOL_INPUT: ("Unusable calls", "The model's calls could not be run"),
    ErrorKind.LIMIT: ("Limit reached", "A limit was reached"),
    ErrorKind.SETUP: ("Setup failed", "The workspace could not be set up"),
    ErrorKind.RESTART: ("Server restarted", "The server restarted"),
    ErrorKind.WORKER_LOST: ("Worker lost", "A worker was lost"),
    ErrorKind.UNFINISHED: ("Unfinished", "Unfinished work"),
    ErrorKind.CANCELLED: ("Stopped", "A person stopped a subagent"),
    # Also what another tool's error is when it gives no cause.
    ErrorKind.INTERNAL: ("Unexpected error", "An unexpected error"),
}


def cause_label(kind: str) -> str:
    return _CAUSES[kind or ErrorKind.EMPTY][0]


def cause_heading(kind: str, provider: str) -> str:
    return _CAUSES[kind or ErrorKind.EMPTY][1].format(provider or "the provider")


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def after_colon(sentence: str) -> str:
    """Lowers the first letter of one of our sentences, unless it begins with a name."""
    is_common = sentence.startswith(("The ", "A ", "It ", "Its ", "This "))
    return sentence[0].lower() + sentence[1:] if is_common else sentence


def subject_of(arguments: dict[str, Any] | None) -> str:
    """What a call of an unknown tool is about: its command, its path or the like."""
    return tools.subject("", arguments)


def describe_call(call: Part) -> str:
    subject = call.subject
    return clip(f"{call.name}: {subject}" if subject else call.name, 200)


def first_lines(markdown: str, count: int) -> str:
    """For a glimpse in plain text: without the marks of headings, code and bold."""
    lines = (_MARKS.sub("", line).strip() for line in markdown.splitlines())
    return "\n".join([line for line in lines if line][:count])


def gist(markdown: str) -> str:
    """Its first line, and after a heading or a lead-in the next too."""
    said, has_heading = "", markdown.lstrip().startswith("#")
    for number, line in enumerate(first_lines(markdown, 3).splitlines()):
        joint = ": " if said[-1:].isalnum() else " "
        said = f"{said}{joint}{line.removeprefix('- ')}".strip()
        is_lead_in = said.endswith(":") or (has_heading and number == 0)
        if len(said) >= _TELLING_CHARACTERS and not is_lead_in:
            break
    return said


def whose(project: str, person: str) -> str:
    return " · ".join(filter(None, [PurePath(project).name, person]))
