"""Judges how full the context is, and words the request that summarizes its older part."""

import math

from sessions_app.text import clip_middle, estimate_tokens
from workers.history import History, as_lines, size_of
from workers.providers.request import (
    Request,
    UserMessage,
)

# Fewer than prose needs, since code and logs are denser, and to compact early is the cheap mistake.
BYTES_PER_TOKEN = 3
COMPACT_AT = 0.8
KEEP_SHARE = 0.2
TRANSCRIPT_SHARE = 0.6

SYSTEM_PROMPT = (
    "You summarize a coding agent's conversation so that it can carry on from the summary."
)
_INSTRUCTION = """\
Summarize the transcript above in at most {words} words. Keep the goal, every instruction and note
from the user, decisions, files changed, commands that ran and what they showed, calls whose outcome
is unknown, ids of subagents, and what is left to do. Reply with the summary alone."""


def context_tokens(history: History, system: str) -> int:
    """The provider's last count plus an estimate of what came after, or else an estimate of all."""
    last = history.replies[-1] if history.replies else None
    if last and last.context_tokens and last.position > history.compacted_at:
        since = sum(entry.size for entry in history.entries if entry.position >= last.position)
        return last.context_tokens + since // BYTES_PER_TOKEN
    return history.size // BYTES_PER_TOKEN + len(system.encode()) // BYTES_PER_TOKEN


def request_tokens(request: Request, history: History | None = None) -> int:
    """Our own count, for servers that report none, or only what was left after they cut it.

    `history` spares the counting, where its messages are the request's.
    """
    tools = (f"{tool.description} {tool.parameters}" for tool in request.tools)
    said = history.size if history else sum(map(size_of, request.messages))
    return estimate_tokens(said + sum(len(text.encode()) for text in (request.system, *tools)))


def cut_point(history: History, window: int) -> int:
    """The position before which to summarize. At least one step lies before it."""
    first, last = history.replies[0].position, history.replies[-1].position
    # Prompts after the last reply are always kept; steps are, from the newest, while they fit.
    point, kept = last + 1, 0
    for entry in reversed(history.entries):
        kept += entry.size // BYTES_PER_TOKEN
        if entry.position <= first or kept > window * KEEP_SHARE:
            break
        point = min(point, math.ceil(entry.position))
    return point


def summary_request(history: History, before: int, window: int) -> UserMessage:
    """Plain text, so that it is valid on every protocol and can be cut down until it fits."""
    room = int(window * TRANSCRIPT_SHARE * BYTES_PER_TOKEN)
    earlier = clip_middle(history.summary.text, room // 3) if history.summary else ""
    lines = [
        line
        for entry in history.entries
        if entry.position < before
        for line in as_lines(entry.message)
    ]
    longest = room
    while longest > 200 and len(earlier) + sum(min(len(line), longest) for line in lines) > room:
        longest = longest * 3 // 4
    transcript = "\n\n".join([earlier, *(clip_middle(line, longest) for line in lines)]).strip()
    characters = room * len(transcript) // max(1, len(transcript.encode()))
    instruction = _INSTRUCTION.format(words=min(1500, max(50, window // 15)))
    return UserMessage(
        f"<transcript>\n{clip_middle(transcript, characters)}\n</transcript>\n\n{instruction}"
    )
