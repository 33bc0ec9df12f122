"""How full the model's context is."""

from dataclasses import dataclass

from sessions_app import catalog
from sessions_app.models import Session
from sessions_app.timeline.marks import Outline
from sessions_app.vocabulary import AttemptState, Purpose


@dataclass
class Fullness:
    tokens: int
    window: int

    @property
    def percent(self) -> int:
        return min(max(round(100 * self.tokens / self.window), 1), 100)


def fullness_of(session: Session, outline: Outline) -> Fullness | None:
    """As the provider last counted it. None if it has not, or not since a compaction."""
    for attempt in reversed(outline.attempts):
        if attempt["session_id"] != session.pk or attempt["state"] != AttemptState.COMPLETED:
            continue
        if attempt["purpose"] == Purpose.COMPACTION:
            return None
        if attempt["context_tokens"]:
            window = catalog.context_window(attempt["model"])
            return Fullness(attempt["context_tokens"], window) if window else None
    return None
