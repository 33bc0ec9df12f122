"""The list of sessions: its filters, and cursors that stay true while sessions come and go."""

from base64 import urlsafe_b64decode, urlsafe_b64encode
from datetime import UTC, datetime, timedelta
from uuid import UUID

from pydantic import BaseModel, Field

from dashboard.api.schemas import SessionPage
from sessions_app import search
from sessions_app.models import Session
from sessions_app.models.session import STATUSES, SessionQuerySet
from sessions_app.refusals import Invalid
from sessions_app.text import storable
from sessions_app.timeline import file_totals
from sessions_app.vocabulary import Review, Source

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)


class Filters(BaseModel):
    status: str | None = Field(None, description=f"One of: {', '.join(STATUSES)}.")
    attention: bool | None = Field(None, description="Whether it needs a person.")
    parent_id: str | None = Field(None, description="Its subagents; or `none` for root sessions.")
    model: str | None = Field(None, description="Its model now, as provider/name.")
    source: Source | None = Field(None, description=f"One of: {', '.join(Source)}.")
    workspace: str | None = Field(
        None, description="The folder where it works, or the repository that it was given."
    )
    review: Review | None = Field(None, description=f"One of: {', '.join(Review)}.")
    q: str = Field("", description="Words that the session holds, each as the start of a word.")
    limit: int = Field(50, ge=1, le=1000, description="1 to 1000.")
    cursor: str | None = Field(None, description="The `next` of the page before.")


def page(filters: Filters) -> SessionPage:
    sessions = Session.objects.for_reading()
    if filters.status:
        sessions = with_status(sessions, filters.status)
    if filters.attention is not None:
        sessions = sessions.filter(needs_person=filters.attention)
    if filters.parent_id == "none":
        sessions = sessions.filter(depth=0)  # The index on parents would lead to sorting them all.
    elif filters.parent_id:
        sessions = sessions.filter(parent=_parent(filters.parent_id))
    if filters.model:
        sessions = sessions.filter(model=storable(filters.model))
    if filters.source:
        sessions = sessions.filter(source=filters.source)
    if filters.workspace:
        sessions = sessions.in_folder(filters.workspace)
    if filters.review:
        sessions = sessions.with_review(filters.review)
    if filters.cursor:
        created_at, pk = _read_cursor(filters.cursor)
        sessions = sessions.filter(created_at__lte=created_at)
        sessions = sessions.exclude(created_at=created_at, pk__gte=pk)
    sessions = search.matching(sessions, filters.q, filters.limit + 1)
    rows = list(sessions.order_by("-created_at", "-id")[: filters.limit + 1])
    shown = rows[: filters.limit]
    following = _cursor_after(shown[-1]) if len(rows) > len(shown) else None
    return SessionPage(file_totals.views_of(shown), following)


def with_status(sessions: SessionQuerySet, status: str) -> SessionQuerySet:
    if status not in STATUSES:
        raise Invalid(f"status must be one of: {', '.join(STATUSES)}.")
    return sessions.with_status(status)


def _parent(given: str) -> UUID:
    try:
        return UUID(given)
    except ValueError:
        raise Invalid("parent_id must be a session's id, or `none`.") from None


def _cursor_after(session: Session) -> str:
    moment = (session.created_at - _EPOCH) // _MICROSECOND
    return urlsafe_b64encode(moment.to_bytes(8, signed=True) + session.pk.bytes).decode()


def _read_cursor(cursor: str) -> tuple[datetime, UUID]:
    try:
        packed = urlsafe_b64decode(cursor)
        moment = int.from_bytes(packed[:8], signed=True)
        return _EPOCH + moment * _MICROSECOND, UUID(bytes=packed[8:])
    except (ValueError, OverflowError):
        raise Invalid("The cursor is not valid. Pass the `next` of an earlier answer.") from None
