"""Settles what a transcript leaves in doubt, by the order of calls and by what a watcher saw.

Claude Code stores nothing when it asks for approval, or when Escape is pressed before any output.
"""

from msgspec.structs import replace

from sessions_app.mirrors.claude_code import calls, failures
from sessions_app.mirrors.claude_code.conversation import is_unanswered
from sessions_app.mirrors.judged import JudgedTurn
from sessions_app.mirrors.transcripts.story import Call, Live, Stretch, Text
from sessions_app.vocabulary import Effect, ToolState


def resolved(stretch: Stretch, witnessed: set[str]) -> Stretch:
    """`witnessed` has the ids of calls that awaited approval, and the keys of stopped turns."""
    if stretch.key in witnessed and is_unanswered(stretch):
        return replace(stretch, ended_at=stretch.created_at, failure=failures.STOPPED)
    last = stretch.replies[-1] if stretch.replies else None
    if last is None or all(call.state for call in last.calls):
        return stretch
    parts: list[Text | Call] = []
    # Calls run in order, and one that changes something runs alone.
    is_blocked = False
    for part in last.parts:
        has_not_begun = False
        if isinstance(part, Call) and not part.state:
            has_not_begun = part.start_is_unsure and (is_blocked or part.call_id in witnessed)
            is_blocked |= has_not_begun or _runs_alone(part)
        parts.append(replace(part, started_at=None) if has_not_begun else part)
    return replace(stretch, replies=[*stretch.replies[:-1], replace(last, parts=parts)])


def note_stop(witnessed: set[str], stretch: Stretch, live: Live) -> None:
    """The process that took the prompt is at rest, though it stored no answer."""
    heard_at = max([stretch.created_at, *(reply.started_at for reply in stretch.replies)])
    if is_unanswered(stretch) and live.since <= stretch.created_at <= heard_at <= (
        live.idle_since or 0
    ):
        witnessed.add(stretch.key)


def note_approvals(witnessed: set[str], turn: JudgedTurn) -> None:
    parts = turn.attempts[-1].parts if turn.attempts else []
    witnessed |= {part.call_id for part in parts if part.state == ToolState.AWAITING_APPROVAL}


def _runs_alone(call: Call) -> bool:
    surely_changes = call.effect == Effect.CHANGES and not call.start_is_unsure
    return surely_changes or calls.plainly_changes(call)
