"""Joins mirrored parents and children, in whatever order they arrive."""

from datetime import timedelta

from django.db.models import F, Q, QuerySet
from msgspec.structs import asdict

from sessions_app import told
from sessions_app.lifecycle.change import Change
from sessions_app.mirrors import sources
from sessions_app.mirrors.judged import JudgedTurn
from sessions_app.models import Part, Session
from sessions_app.values import Usage
from sessions_app.vocabulary import (
    AttemptState,
    Effect,
    ErrorKind,
    EventType,
    ToolState,
    TurnState,
)

# Usage and cost, and how many attempts are unpriced. None stands for one attempt's own count.
Spent = tuple[dict[str, int] | None, float | None, int | None]

# A call's stored start can fall just after the creation of its child.
_CLOCK_SLACK = timedelta(seconds=1)


def mirrors_from(source: str) -> QuerySet[Session]:
    # The exclusion repeats the unique index's condition, which SQLite needs in order to use it.
    return Session.objects.filter(source=source).exclude(external_id="")


def mirror_of(external_id: str, source: str = sources.DEFAULT) -> Session | None:
    return mirrors_from(source).filter(external_id=external_id).first() if external_id else None


def orphans_of(parent: Session) -> QuerySet[Session]:
    waiting = Session.objects.filter(
        original__parent_external_id=parent.external_id, source=parent.source, parent=None
    )
    # A tree's own root is left out, or sessions that name each other would form a ring.
    return waiting.exclude(pk=parent.root_id)


def adopt_orphans(change: Change, parent: Session) -> None:
    for orphan in orphans_of(parent).select_for_update(no_key=True, of=["self"]):
        tree = Session.objects.filter(root=orphan)
        tree.update(root=parent.root_id, depth=F("depth") + parent.depth + 1)
        Session.objects.filter(pk=orphan.pk).update(parent=parent)
        change.emit(change.session(orphan.pk), EventType.SESSION_UPDATED, parent_id=str(parent.pk))


def detach(change: Change, top: Session) -> None:
    """Makes it the root of a tree of its own."""
    levels = top.depth
    for session in [s for s in change.subtree(top) if s.root_id == change.root.pk]:
        session.root_id, session.depth = top.pk, session.depth - levels
    top.parent_id = None
    change.emit(top, EventType.SESSION_UPDATED, parent_id=None)


def link_calls(change: Change, parent: Session) -> None:
    """Point `task` calls at their children, and let a child say why it was dropped."""
    if not parent.children.exists():
        return
    tasks = Part.objects.filter(session=parent, effect=Effect.DELEGATES, started_at__isnull=False)
    calls = list(tasks.filter(Q(child=None) | Q(state=ToolState.DROPPED)).select_related("attempt"))
    children = {c.external_id: change.track(c) for c in parent.children.all()} if calls else {}
    for call in calls:
        child = children.get(call.replay.get("child", "")) or _lost_child(call, children)
        if child is None:
            continue
        fields = {"child_id": child.pk, **_drop_cause(change, call, child)}
        if any(getattr(call, name) != value for name, value in fields.items()):
            change.update(call, **fields)
            change.emit(parent, EventType.TOOL_LINKED, call, child_id=str(child.pk))


def add_up(change: Change, session: Session, turns: list[JudgedTurn] | None = None) -> None:
    """Counts afresh, since the source may have taken attempts back. `turns` spare a query."""
    below: Session | None = None
    for each in change.lineage(session):
        if turns is not None and below is None:
            spent = spent_in(turns)
        else:
            own = each.attempts.billable().values_list("usage", "cost_usd")
            spent = [(usage, cost, None) for usage, cost in own]
        others = each.children.exclude(pk=below.pk) if below else each.children.all()
        spent += others.values_list("usage", "cost_usd", "unpriced_attempts")
        if below:
            spent.append((below.usage, below.cost_usd, below.unpriced_attempts))
        set_totals(each, spent)
        below = each


def spent_in(turns: list[JudgedTurn]) -> list[Spent]:
    """By the attempts that `Attempt.objects.billable()` would give."""
    return [
        (asdict(attempt.usage) if attempt.usage else None, attempt.cost_usd, None)
        for turn in turns
        for attempt in turn.attempts
        if attempt.ended_at is not None and (attempt.usage or attempt.state != AttemptState.FAILED)
    ]


def set_totals(session: Session, spent: list[Spent]) -> None:
    usages = [usage for usage, _, _ in spent if usage]
    costs = [cost for _, cost, _ in spent if cost is not None]
    tokens = {name: sum(each.get(name, 0) for each in usages) for name in Usage.__struct_fields__}
    session.usage = tokens if usages else None
    session.cost_usd = sum(costs) if costs else None
    session.unpriced_attempts = sum(cost is None if n is None else n for _, cost, n in spent)


def _lost_child(call: Part, children: dict[str, Session]) -> Session | None:
    """Where a cut call does not name its child, the child's title and first prompt tell."""
    given = call.input or {}
    if call.replay.get("child") or call.started_at is None:
        return None
    likely = [
        child
        for child in children.values()
        if child.title.startswith(str(given.get("description", "")).strip()[:150])
        and child.created_at >= call.started_at - _CLOCK_SLACK
        and child.turns.filter(
            position=1, prompt__endswith=str(given.get("prompt", ""))[-500:]
        ).exists()
        and not child.calls.exclude(pk=call.pk).filter(started_at__lte=child.created_at).exists()
    ]
    return min(likely, key=lambda child: child.created_at, default=None)


def _drop_cause(change: Change, call: Part, child: Session) -> dict[str, str]:
    if call.state != ToolState.DROPPED or call.ended_at is None:
        return {}
    begun = child.turns.filter(started_at__lte=call.ended_at + _CLOCK_SLACK / 10)
    turn = begun.order_by("position").last()
    if turn is None or turn.is_open or turn.answered:
        return {}
    stopped_with_parent = call.attempt.state == AttemptState.CANCELLED
    if stopped_with_parent and turn.state == TurnState.CANCELLED and not turn.dismissed_at:
        change.update(change.track_turn(turn), dismissed_at=change.now)
        change.emit(child, EventType.SESSION_DISMISSED, turn)
    return {"reason": turn.error_kind or ErrorKind.EMPTY, "summary": told.drop_cause(turn)}
