"""A session, without its timeline."""

from dataclasses import KW_ONLY, dataclass, field
from datetime import datetime
from typing import Self
from uuid import UUID

from sessions_app import attention, catalog
from sessions_app.instructions import briefing
from sessions_app.models import Session
from sessions_app.options import Options
from sessions_app.timeline.views.errors import ErrorView
from sessions_app.vocabulary import DECIDED, Isolation, Sandbox


@dataclass
class SessionView:
    id: UUID
    parent_id: UUID | None
    root_id: UUID
    title: str
    source: str
    watch: str | None
    workspace: str
    model: str
    variant: str | None
    approvals: str
    on_interrupt: str
    on_subagent_drop: str
    budget_usd: float | None
    status: str
    waiting_for: str | None
    error: ErrorView | None
    attention: list[str]
    # A subagent that ended without a result, and that nobody has restarted or dismissed.
    dropped: bool
    usage: dict[str, int]
    # What is known. `unpriced_attempts` counts the requests whose cost is not in it.
    cost_usd: float | None
    unpriced_attempts: int
    warnings: list[str]
    last_event_id: int
    created_by: str
    created_at: datetime
    updated_at: datetime
    _: KW_ONLY
    # Our estimate of what cut requests cost beyond `cost_usd`. The budget counts it too.
    estimated_usd: float | None = None
    # The folder that was given. `workspace` is where it really works.
    repository: str | None = None
    forked_from: UUID | None = None
    # These are the whole tree's, and are set on its root. A count is null where it is unknown.
    review: str | None = None
    check_state: str | None = None
    files_changed: int | None = None
    lines_added: int | None = None
    lines_removed: int | None = None
    kept_branch: str | None = None
    kept_commit: str | None = None
    merged_into: str | None = None
    reviewed_by: str | None = None
    reviewed_at: datetime | None = None
    profile: str | None = None
    isolation: str = Isolation.NONE.value
    sandbox: str = Sandbox.OFF.value
    copy: list[str] = field(default_factory=list)
    setup: str | None = None
    check: str | None = None
    check_retries: int = Options().check_retries
    questions: bool = False
    fallback_models: list[str] = field(default_factory=list)
    after: UUID | None = None
    instructions: str | None = None
    allow: list[str] = field(default_factory=list)
    deny: list[str] = field(default_factory=list)
    # Null stands for all.
    tools: list[str] | None = None
    mcp: list[str] | None = None

    @property
    def is_decided(self) -> bool:
        return self.review in DECIDED

    @classmethod
    def of(cls, session: Session) -> Self:
        """Makes no query for a row from `sessions_for_reading`."""
        turn, reason = session.current_turn, attention.of(session)
        return cls(
            id=session.pk,
            parent_id=session.parent_id,
            root_id=session.root_id,
            title=session.title,
            source=session.source,
            watch=session.watch or None,
            **Options.of(session).shown(model=session.model, workspace=session.workspace),
            status=session.status,
            waiting_for=(turn.waiting_for or None) if turn else None,
            error=ErrorView.of(turn) if turn else None,
            attention=session.attention,
            dropped=reason is not None and reason.only_on_ancestors,
            usage=session.usage or {},
            cost_usd=session.cost_usd,
            unpriced_attempts=session.unpriced_attempts,
            warnings=_warnings(session) + briefing.warnings(session.briefing),
            last_event_id=session.last_seq,
            created_by=session.created_by,
            created_at=session.created_at,
            updated_at=session.updated_at,
            estimated_usd=session.estimated_usd,
            repository=session.repository or None,
            forked_from=session.forked_from_id,
            review=session.review or None,
            check_state=session.check_state or None,
            files_changed=session.files_changed,
            lines_added=session.lines_added,
            lines_removed=session.lines_removed,
            kept_branch=session.kept_branch or None,
            kept_commit=session.kept_commit or None,
            merged_into=session.merged_into or None,
            reviewed_by=session.reviewed_by or None,
            reviewed_at=session.reviewed_at,
        )


def _warnings(session: Session) -> list[str]:
    if session.budget_usd is None:
        return []
    # A gateway may state each request's cost, so a missing price need not mean an unknown cost.
    is_all_known = session.cost_usd is not None and not session.unpriced_attempts
    models = () if is_all_known else dict.fromkeys([session.model, *session.fallback_models])
    if unpriced := [model for model in models if not catalog.has_price(model)]:
        return [
            f"No price is known for {each}, so the budget cannot limit it." for each in unpriced
        ]
    if session.estimated_usd:
        return [
            "The cost of some requests is not fully known. For those that were cut, the budget "
            f"counts an estimated ${max(session.estimated_usd, 0.01):,.2f} more."
        ]
    if session.estimated_usd is not None:
        return ["The cost of some requests is not fully known. The budget counts what is known."]
    if session.unpriced_attempts:
        return ["The cost of some requests is unknown, so the budget does not count them."]
    return []
