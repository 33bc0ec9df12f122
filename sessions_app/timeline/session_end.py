"""How a session ended, for those who do not open its page: a script, or a webhook."""

from dataclasses import dataclass
from typing import Self
from uuid import UUID

from django.conf import settings

from sessions_app.models import Attempt, Part, Session, Turn
from sessions_app.timeline import file_totals
from sessions_app.timeline.views import ErrorView
from sessions_app.timeline.wording import counted
from sessions_app.vocabulary import AttemptState, CheckState, PartType, Purpose, TurnState

_CHECKS: dict[str, str] = {
    CheckState.PASSED: "The check passed.",
    CheckState.FAILED: "The check failed.",
    CheckState.STALE: "The files changed after the check.",
}


@dataclass
class SessionEnd:
    session_id: UUID
    title: str
    url: str
    created_by: str
    repository: str
    workspace: str
    status: str
    error: ErrorView | None
    # The model's last words, if the session completed.
    answer: str | None
    check: str | None
    check_state: str | None
    review: str | None
    # These three and the cost are None where they are unknown.
    files_changed: int | None
    lines_added: int | None
    lines_removed: int | None
    cost_usd: float | None
    cost_is_lower_bound: bool

    @classmethod
    def of(cls, root: Session, turn: Turn) -> Self:
        is_counted = not file_totals.in_doubt([root])
        return cls(
            session_id=root.pk,
            title=root.title,
            url=settings.PUBLIC_URL + root.get_absolute_url(),
            created_by=root.created_by,
            repository=root.repository or root.workspace,
            workspace=root.workspace,
            status=turn.state,
            error=ErrorView.of(turn),
            answer=_last_words(root) if turn.state == TurnState.COMPLETED else None,
            check=root.check_command or None,
            check_state=root.check_state or None,
            review=root.review or None,
            files_changed=root.files_changed if is_counted else None,
            lines_added=root.lines_added if is_counted else None,
            lines_removed=root.lines_removed if is_counted else None,
            cost_usd=root.cost_usd,
            cost_is_lower_bound=root.cost_usd is not None and root.unpriced_attempts > 0,
        )

    @property
    def remarks(self) -> list[str]:
        """Sentences on the check, the files and the cost, as far as each is known."""
        found = [_CHECKS.get(self.check_state or "", "It was not checked.")] if self.check else []
        if self.files_changed:
            lines = f"+{self.lines_added or 0:,} -{self.lines_removed or 0:,}"
            found.append(f"It changed {counted(self.files_changed, 'file')}, {lines}.")
        if self.cost_usd is not None and not self.cost_is_lower_bound:
            found.append(f"It cost ${self.cost_usd:.4f}.")
        return found


def _last_words(session: Session) -> str | None:
    replies = Attempt.objects.filter(
        session=session, purpose=Purpose.REPLY, state=AttemptState.COMPLETED
    )
    said = Part.objects.filter(
        attempt__in=replies.order_by("-position").values("pk")[:1],
        type__in=(PartType.TEXT, PartType.REFUSAL),
    )
    return "\n".join(said.order_by("index").values_list("text", flat=True)).strip() or None
