"""What a tree has cost: the part that is known, and an estimate of the rest."""

from collections.abc import Iterable

from msgspec import to_builtins
from msgspec.structs import replace

from sessions_app import catalog
from sessions_app.lifecycle.change import Change
from sessions_app.models import Attempt, Part, Session
from sessions_app.text import estimate_tokens
from sessions_app.values import Usage


def roll_up(change: Change, attempt: Attempt) -> None:
    """Add a settled attempt to its session's totals and to every ancestor's."""
    exact = attempt.cost_usd is not None and attempt.estimated_usd is None
    unpriced = not exact and attempt.is_billable()
    for session in change.lineage(change.session(attempt.session_id)):
        if attempt.usage is not None:
            session.usage = to_builtins(Usage(**(session.usage or {})) + Usage(**attempt.usage))
        if attempt.cost_usd is not None:
            session.cost_usd = (session.cost_usd or 0) + attempt.cost_usd
        if attempt.estimated_usd is not None:
            session.estimated_usd = (session.estimated_usd or 0) + attempt.estimated_usd
        session.unpriced_attempts += unpriced


def spent_usd(root: Session) -> float:
    """What the budget counts."""
    return (root.cost_usd or 0) + (root.estimated_usd or 0)


def unreported_usd(
    attempt: Attempt,
    parts: Iterable[Part],
    reported: Usage | None = None,
    known_usd: float | None = None,
) -> float | None:
    """An estimate of what an attempt cost beyond `known_usd`, from the text that went each way."""
    streamed = estimate_tokens(sum(len(p.text.encode()) + p.argument_bytes for p in parts))
    usage = reported or Usage(input=attempt.request_tokens or 0)
    whole = catalog.cost_of(attempt.model, replace(usage, output=max(usage.output, streamed)))
    if whole is None:
        # Zero still marks the known cost as a lower bound.
        return None if known_usd is None else 0.0
    return max(0.0, whole - (known_usd or 0))
