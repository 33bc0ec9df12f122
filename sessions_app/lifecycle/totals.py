from msgspec import to_builtins

from sessions_app.lifecycle.change import Change
from sessions_app.models import Attempt
from sessions_app.values import Usage
from sessions_app.vocabulary import AttemptState


def roll_up(change: Change, attempt: Attempt) -> None:
    """Add a settled attempt to its session's totals and to every ancestor's."""
    # A request that failed before any output, and reported no usage, was not billed.
    unbilled = attempt.state == AttemptState.FAILED and attempt.usage is None and not attempt.ending
    for session in change.lineage(change.session(attempt.session_id)):
        if attempt.usage is not None:
            session.usage = to_builtins(Usage(**(session.usage or {})) + Usage(**attempt.usage))
        if attempt.cost_usd is not None:
            session.cost_usd = (session.cost_usd or 0) + attempt.cost_usd
        elif not unbilled:
            session.unpriced_attempts += 1
