"""Ends turns whose worker is gone or is leaving, and flags those that make no progress."""

from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from uuid import UUID

from django.db.models import QuerySet
from django.utils import timezone

from sessions_app.lifecycle.change import Change, changing
from sessions_app.lifecycle.leases import Lease, LeaseLost, holding
from sessions_app.lifecycle.settling import cut
from sessions_app.models import Turn, Worker
from sessions_app.models.process import lease_length
from sessions_app.values import Failure
from sessions_app.vocabulary import ErrorKind, EventType, Source, TurnState


def running_turns() -> QuerySet[Turn]:
    return Turn.objects.filter(state=TurnState.RUNNING, session__source=Source.NATIVE)


def expire(turn_id: UUID, root_id: UUID, cutoff: datetime) -> None:
    """Take the turn from its worker, unless that renewed the lease in the meantime."""
    with changing(root_id) as change:
        lapsed = Turn.objects.filter(
            pk=turn_id, state=TurnState.RUNNING, lease_expires_at__lt=cutoff
        )
        if turn := lapsed.select_for_update(no_key=True).first():
            cause = f"The lease of worker {turn.worker} ran out at {turn.lease_expires_at}."
            _abort(change, change.track_turn(turn), Failure(ErrorKind.WORKER_LOST, cause))


def give_up(lease: Lease, failure: Failure, streamed: Mapping[UUID, str] | None = None) -> None:
    """The worker itself ends its turn: on Stop, on shutdown, or after an error of ours."""
    with holding(lease, even_if_stopped=True) as (change, turn):
        cut(change, turn, failure, streamed)


def abort_turns_of(owner: str, kind: ErrorKind) -> None:
    """For `up`, which knows that the workers it started are dead and need not wait for a lease."""
    if not owner:
        raise ValueError("An empty owner would name every independent worker.")
    held = running_turns().filter(worker__owner=owner)
    for row in list(held.values_list("session__root_id", "session_id", "pk", "fence")):
        with suppress(LeaseLost), holding(Lease(*row), even_if_stopped=True) as (change, turn):
            _abort(change, turn, Failure(kind, "Its worker process is no longer running."))
    Worker.objects.filter(owner=owner, stopped_at=None).update(stopped_at=timezone.now())


def _abort(change: Change, turn: Turn, failure: Failure) -> None:
    """The work ends at its last sign of life: a heartbeat, or progress if that came later."""
    last_beat = turn.lease_expires_at and turn.lease_expires_at - lease_length()
    cut(change, turn, failure, ended_at=max(filter(None, [last_beat, turn.progress_at])))


def flag_stall(turn_id: UUID, root_id: UUID, stalled: bool) -> None:
    with changing(root_id) as change:
        turn = change.turn(turn_id)
        if turn.state == TurnState.RUNNING and turn.stalled != stalled:
            change.update(turn, stalled=stalled, stalled_at=change.now if stalled else None)
            change.emit(
                change.session(turn.session_id), EventType.TURN_STALLED, turn, stalled=stalled
            )
