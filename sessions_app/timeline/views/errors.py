"""Why a turn or an attempt did not complete."""

from dataclasses import dataclass
from typing import Self

from sessions_app.models import Attempt, Turn
from sessions_app.vocabulary import ErrorKind

# What was cut in one of these ways ends when it was last known to be alive, and may have run on.
END_UNKNOWN = (ErrorKind.RESTART, ErrorKind.WORKER_LOST, ErrorKind.UNFINISHED)


@dataclass
class ErrorView:
    kind: str
    message: str
    # The provider's own sentence, where it gave one.
    quote: str | None = None

    @classmethod
    def of(cls, row: Turn | Attempt) -> Self | None:
        if not row.error_kind:
            return None
        return cls(row.error_kind, row.error_message, row.error_quote or None)
