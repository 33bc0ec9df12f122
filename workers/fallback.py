"""Which other model a step could go to. The gate decides whether it does."""

from dataclasses import dataclass

from sessions_app import catalog
from sessions_app.models import Attempt, Session, Turn


@dataclass(frozen=True)
class Candidate:
    model: str
    # In seconds since the epoch. It is 0 for a model that this step has not asked.
    ready_at: float = 0


def candidate(session: Session, turn: Turn, failed: list[Attempt]) -> Candidate | None:
    """The first that this step has not asked, or else the one whose backoff ends soonest."""
    if not session.fallback_models:
        return None
    last_failures = {attempt.model: attempt for attempt in failed}
    others = []
    for model in (session.model, *session.fallback_models):
        if model == turn.model or catalog.find_provider(model) is None:
            continue
        if model not in last_failures:
            return Candidate(model)
        if retry_at := last_failures[model].retry_at:
            others.append(Candidate(model, retry_at.timestamp()))
    return min(others, key=lambda other: other.ready_at, default=None)
