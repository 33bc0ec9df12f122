"""A worker's right to write for a turn. Lease times are on the database's clock."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from uuid import UUID

from django.db import transaction
from django.utils import timezone

from sessions_app import sql
from sessions_app.lifecycle.change import Change, changing
from sessions_app.models import Turn, Worker
from sessions_app.models.process import lease_length
from sessions_app.vocabulary import TurnState

# A heartbeat renews a lease well before it is down to this share of its length.
PASSED_OVER_BELOW = 0.7


@dataclass(frozen=True)
class Lease:
    root_id: UUID
    session_id: UUID
    turn_id: UUID
    fence: int


class LeaseLost(Exception):
    """The turn is no longer this worker's, and nothing was written."""


class StopRequested(Exception):
    """A person pressed Stop, so nothing new may begin."""


def root_if_due(turn_id: UUID) -> UUID | None:
    due = Turn.objects.due(timezone.now()).filter(pk=turn_id)
    return next(iter(due.values_list("session__root_id", flat=True)), None)


def next_expiry() -> datetime:
    return sql.now() + lease_length()


def claim(turn_id: UUID, worker_id: UUID) -> Lease | None:
    """None unless the turn is due, so a task that comes twice or too early does nothing."""
    root_id = root_if_due(turn_id)
    return claim_in_tree(root_id, turn_id, worker_id) if root_id else None


def claim_in_tree(root_id: UUID, turn_id: UUID, worker_id: UUID) -> Lease | None:
    with changing(root_id) as change:
        turn = change.turn(turn_id)
        # It was due, but another worker or a Stop may have had the lock first.
        if turn.wake_at is None or turn.wake_at > change.now:
            return None
        change.move(
            turn,
            TurnState.RUNNING,
            waiting_for="",
            wake_at=None,
            worker_id=worker_id,
            fence=turn.fence + 1,
            lease_expires_at=next_expiry(),
            progress_at=change.now,
            started_at=turn.started_at or change.now,
        )
        return Lease(root_id, turn.session_id, turn.pk, turn.fence)


@contextmanager
def holding(lease: Lease, even_if_stopped: bool = False) -> Iterator[tuple[Change, Turn]]:
    with changing(lease.root_id) as change:
        turn = change.turn(lease.turn_id)
        if turn.state != TurnState.RUNNING or turn.fence != lease.fence:
            raise LeaseLost
        if turn.stop_requested and not even_if_stopped:
            raise StopRequested
        yield change, turn


def confirm(lease: Lease) -> None:
    """Extend one lease, or raise because it is lost."""
    with holding(lease) as (change, turn):
        change.update(turn, lease_expires_at=next_expiry())


def renew_if_passed_over(lease: Lease) -> None:
    """The heartbeat skips a turn that is in a change, and a busy one may always be."""
    with holding(lease) as (change, turn):
        expiry = turn.lease_expires_at
        if expiry and expiry - change.now < lease_length() * PASSED_OVER_BELOW:
            change.update(turn, lease_expires_at=next_expiry())


def lock_held(leases: Collection[Lease]) -> set[UUID]:
    """Lock the turns that these leases still hold, passing over any in the midst of a change."""
    fences = {lease.turn_id: lease.fence for lease in leases}
    held = set()
    for batch in sql.batches(fences):
        clause = f"WHERE id {sql.one_of(batch)} {sql.locking('SKIP LOCKED')}"
        for pk, state, fence in sql.values(Turn, ("id", "state", "fence"), clause, *batch):
            if state == TurnState.RUNNING and fence == fences[pk]:
                held.add(pk)
    return held


@transaction.atomic
def renew(worker_id: UUID, leases: Collection[Lease], draining: bool = False) -> set[UUID]:
    """The heartbeat. Returns the turns whose leases it extended."""
    held, now = lock_held(leases), sql.now()
    sql.update(Turn, held, lease_expires_at=now + lease_length())
    sql.update(Worker, [worker_id], heartbeat_at=now, draining=draining)
    return held
