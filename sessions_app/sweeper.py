"""Finds what a lost worker or message left behind. One runs in every web and worker process."""

import logging
import os
import socket
import threading
import time
from collections.abc import Callable
from datetime import datetime, timedelta
from uuid import UUID

from django.conf import settings
from django.db.models import F, Q, QuerySet, Sum, Window
from django.db.models.functions import RowNumber

from sessions_app import lifecycle, outage, sql, tasks
from sessions_app.lifecycle import following
from sessions_app.lifecycle.recovery import running_turns
from sessions_app.models import Sweeper, Turn, Worker
from sessions_app.models.process import lease_length
from sessions_app.review import deciding
from sessions_app.vocabulary import Source, TurnState, WaitingFor

logger = logging.getLogger(__name__)

RING_AGAIN_AFTER = timedelta(seconds=2)
# A tree that has its share of a worker has most of its turns turned away, each at a cost.
MOST_RUNG_FOR_A_TREE = 8
MOST_RUNG_AT_FIRST = 16
MORE_RUNG_WHILE_IT_STANDS = 4
FORGET_PROCESSES_AFTER = timedelta(days=1)

_CHECK_IN = "UPDATE sessions_app_sweeper SET ran_at = %s WHERE name = %s"
_WHAT_IS_OPEN = """SELECT
    EXISTS (SELECT 1 FROM sessions_app_turn WHERE state = %s),
    EXISTS (SELECT 1 FROM sessions_app_turn WHERE state = %s AND waiting_for = %s),
    EXISTS (SELECT 1 FROM sessions_app_turn WHERE wake_at IS NOT NULL)"""


def interval_seconds(at_rest: bool = False) -> float:
    return min(2.0 if at_rest else 1.0, lease_length().total_seconds() / 5)


class _QueueWatch:
    """While a queue moves by itself its turns are only waiting, and each ring would slow it."""

    def __init__(self) -> None:
        # The foremost turn that the last round left alone. If it is still due, the queue stands.
        self._passed_over: UUID | None = None
        self._rung = 0

    def worth_ringing(self, due: list[UUID]) -> list[UUID]:
        if not self._rung:
            most = MOST_RUNG_AT_FIRST
        else:
            # By steps, since a queue also stands while its worker is merely short of time.
            most = self._rung * MORE_RUNG_WHILE_IT_STANDS if self._passed_over in due else 1
        self._rung, self._passed_over = len(due[:most]), next(iter(due[most:]), None)
        return due[:most]


class Rounds:
    """One sweeper's rounds. Tests pass a clock; it must be one that counts time spent asleep."""

    def __init__(self, clock: Callable[[], float] = time.time) -> None:
        self._clock = clock
        self._name = f"{socket.gethostname()}:{os.getpid()}"
        self._last_round = self._awake_since = clock()
        self._rung: dict[UUID, datetime] = {}
        self._queue = _QueueWatch()
        self.found_nothing_open = False

    def sweep(self) -> None:
        # The time is read before the gap is judged, so a freeze between the two aborts nothing.
        now = self._check_in()
        is_awake = self._has_watched_a_whole_lease()
        [(running, following_another, waking)] = sql.rows(
            _WHAT_IS_OPEN, TurnState.RUNNING, TurnState.WAITING, WaitingFor.SESSION
        )
        self.found_nothing_open = not (running or following_another or waking)
        if running and is_awake:
            _each(running_turns().filter(lease_expires_at__lt=now), lifecycle.expire, now)
            _flag_stalls(now)
        if following_another:
            _each(following.turns_with_news(), following.catch_up)
        if waking:
            self._ring_due_turns(now)
        else:
            self._queue = _QueueWatch()
        deciding.finish_abandoned()

    def _check_in(self) -> datetime:
        """A write, so that a database which takes none counts as a gap, as it does for workers."""
        now = sql.now()
        if not sql.execute(_CHECK_IN, now, self._name):
            Sweeper.objects.create(name=self._name, ran_at=now)
            Sweeper.objects.filter(ran_at__lt=now - FORGET_PROCESSES_AFTER).delete()
        return now

    def _has_watched_a_whole_lease(self) -> bool:
        """After a gap of our own, workers may have had the same one: give them time to renew."""
        now, lease = self._clock(), lease_length().total_seconds()
        if abs(now - self._last_round) > lease / 2:
            self._awake_since = now
        self._last_round = now
        return now - self._awake_since >= lease

    def _ring_due_turns(self, now: datetime) -> None:
        """Each tree in turn, and only for free slots, or a long queue would fill Redis."""
        self._rung = {pk: at for pk, at in self._rung.items() if now - at < RING_AGAIN_AFTER}
        due = Turn.objects.due(now - timedelta(seconds=interval_seconds()))
        if not due.exists():
            self._queue = _QueueWatch()
            return
        workers = Worker.objects.alive().filter(draining=False)
        slots = workers.aggregate(slots=Sum("slots"))["slots"] or 0
        free = max(0, slots - running_turns().filter(worker__in=workers).count())
        place_in_tree = Window(RowNumber(), partition_by="session__root_id", order_by="wake_at")
        foremost = due.annotate(place=place_in_tree).filter(place__lte=MOST_RUNG_FOR_A_TREE)
        wanted = list(foremost.order_by("place", "wake_at").values_list("pk", flat=True)[:free])
        for turn_id in self._queue.worth_ringing(wanted):
            if turn_id not in self._rung:
                self._rung[turn_id] = now
                tasks.enqueue(turn_id)


def run(stopping: threading.Event) -> None:
    rounds = Rounds()
    while not stopping.is_set():
        try:
            rounds.sweep()
        except outage.ERRORS as error:
            logger.warning("The sweeper cannot reach the database: %s", error)
            outage.reconnect()
        except Exception:
            logger.exception("A round of the sweeper failed.")
        stopping.wait(interval_seconds(rounds.found_nothing_open))


def _flag_stalls(now: datetime) -> None:
    threshold = now - timedelta(seconds=settings.TURNWATCH.runner.stalled_seconds)
    not_yet_flagged = Q(stalled_at=None) | Q(stalled_at__lt=F("progress_at"))
    # A watched turn whose lease has lapsed is out of contact, and its progress is unknown.
    in_sight = Q(session__source=Source.NATIVE) | Q(lease_expires_at__gte=now)
    running = Turn.objects.filter(in_sight, state=TurnState.RUNNING)
    quiet = running.filter(not_yet_flagged, stalled=False, progress_at__lt=threshold)
    _each(quiet, lifecycle.flag_stall, True)
    _each(running.filter(stalled=True, progress_at__gte=threshold), lifecycle.flag_stall, False)


def _each(turns: QuerySet[Turn], settle: Callable[..., None], *arguments: object) -> None:
    for turn_id, root_id in list(turns.values_list("pk", "session__root_id")):
        try:
            settle(turn_id, root_id, *arguments)
        except Exception:
            # One turn that cannot be swept must not shield the others.
            logger.exception("Turn %s could not be swept.", turn_id)
