"""Decides whether the next request fits the model, and if not, what size to compact it for."""

from dataclasses import dataclass

from sessions_app import catalog
from sessions_app.models import Attempt
from sessions_app.vocabulary import AttemptState, Ending, Finish, Purpose
from workers import compaction
from workers.history import History

# No model that can call tools has a window below this.
SMALLEST_WINDOW = 2000


@dataclass(frozen=True)
class Room:
    """What the settings, the price list and the session's own attempts say of a model's window."""

    past: History
    model: str
    window: int | None

    @classmethod
    def of(cls, past: History, model: str) -> "Room":
        named = [a.token_limit for a in past.lessons if a.token_limit and a.model == model]
        known = filter(None, [catalog.context_window(model), *named[-1:]])
        return cls(past, model, min(known, default=None))

    def left_by(self, size: int) -> int | None:
        """By the stated window alone, since a limit per minute does not bound one reply."""
        stated = catalog.context_window(self.model)
        return None if stated is None else stated - size

    def to_compact_for(self, size: int, failed: list[Attempt]) -> int | None:
        """None while a request of `size` tokens fits. `failed` are this step's failed attempts."""
        last = self.past.replies[-1]
        filled = last.ending == Ending.CONTEXT_FULL and last.position > self.past.compacted_at
        if filled or any(attempt.overflowed for attempt in failed):
            # The provider found this size too large, whatever its window is said to be.
            window = min(size, self.window or size)
        elif failed and failed[-1].suspected_overflow:
            window = min(max(self._largest_accepted, size // 2), self.window or size)
        elif self.window and size > self.window * compaction.COMPACT_AT:
            window = self.window
        else:
            return None
        # Each summary that did not fit halves the next, across resumes too, so none can wedge.
        return max(1, window >> len(self.unfit_summaries))

    def could_explain_a_rejection(self, request_tokens: int) -> bool:
        if request_tokens <= max(SMALLEST_WINDOW, self._largest_accepted):
            return False
        # A stated window can be wrong too, which a second rejection makes likely enough.
        rejected_before = any(attempt.was_rejected for attempt in self._since_progress)
        return rejected_before or request_tokens > (self.window or 0) // 2

    @property
    def unfit_summaries(self) -> list[Attempt]:
        return [
            attempt
            for attempt in self._since_progress
            if attempt.purpose == Purpose.COMPACTION
            and (
                attempt.overflowed or attempt.suspected_overflow or attempt.finish == Finish.LENGTH
            )
        ]

    @property
    def _since_progress(self) -> list[Attempt]:
        progress = max([self.past.compacted_at, *(a.position for a in self.past.replies[-1:])])
        return [a for a in self.past.attempts if a.position > progress and a.model == self.model]

    @property
    def _largest_accepted(self) -> int:
        accepted = (
            attempt.request_tokens or 0
            for attempt in self.past.attempts
            if attempt.model == self.model and attempt.state == AttemptState.COMPLETED
        )
        return max(accepted, default=0)
