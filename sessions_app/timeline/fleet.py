"""The processes that do the work, and the queue in front of them."""

from dataclasses import dataclass
from datetime import datetime

from django.db.models import Count, Min

from sessions_app import health, sql
from sessions_app.lifecycle.recovery import running_turns
from sessions_app.mirrors.servers import ServerStatus, statuses
from sessions_app.models import Sweeper, Turn, Worker
from sessions_app.models.process import lease_length
from sessions_app.timeline.triage import COUNT_LIMIT

MAX_PROCESSES = 50

# Any open tab asks this all day. It counts the querysets `alive` and `needing_a_person`.
_COUNTS = f"""SELECT
    (SELECT count(*) FROM sessions_app_worker WHERE stopped_at IS NULL AND heartbeat_at >= %s),
    EXISTS (SELECT 1 FROM sessions_app_turn WHERE wake_at IS NOT NULL),
    (SELECT count(*) FROM (
        SELECT 1 FROM sessions_app_session
        WHERE needs_person AND own_attention <> '' LIMIT {COUNT_LIMIT}) AS in_need)"""


@dataclass
class Trust:
    """Whether what a page shows can be relied on to move."""

    workers: int
    queue: int
    needs: int
    redis: bool
    sweeper: bool
    watched: list[ServerStatus]
    # A sentence on what is wrong with the database or its disk, if anything.
    cause: str = ""

    @property
    def in_contact(self) -> list[str]:
        return [server.name for server in self.watched if server.is_live]


@dataclass
class Fleet:
    # Each with the number of its slots in use.
    workers: list[tuple[Worker, int]]
    sweepers: list[Sweeper]
    watched: list[ServerStatus]
    queue: int
    oldest_due: datetime | None

    @property
    def alive(self) -> list[tuple[Worker, int]]:
        return [(worker, busy) for worker, busy in self.workers if worker.is_alive]

    @property
    def slots(self) -> int:
        return sum(worker.slots for worker, _ in self.alive)

    @property
    def busy(self) -> int:
        return sum(busy for _, busy in self.alive)


def trust() -> Trust:
    found = health.report()
    now = sql.now()
    [(workers, any_will_wake, needs)] = sql.rows(_COUNTS, now - lease_length())
    return Trust(
        workers=workers,
        queue=Turn.objects.due(now)[:COUNT_LIMIT].count() if any_will_wake else 0,
        needs=needs,
        redis=found.parts["redis"],
        sweeper=found.parts["sweeper"],
        watched=statuses(),
        cause=found.cause,
    )


def fleet() -> Fleet:
    busy = dict(running_turns().order_by().values_list("worker").annotate(Count("pk")))
    alive = list(Worker.objects.alive().order_by("-started_at"))
    gone = Worker.objects.exclude(pk__in=[worker.pk for worker in alive]).order_by("-heartbeat_at")
    workers = [*alive, *gone[:MAX_PROCESSES]]
    return Fleet(
        workers=[(worker, busy.get(worker.pk, 0)) for worker in workers],
        sweepers=list(Sweeper.objects.order_by("-ran_at")[:MAX_PROCESSES]),
        watched=statuses(),
        **Turn.objects.due().aggregate(queue=Count("pk"), oldest_due=Min("wake_at")),
    )
