"""Prometheus metrics. They are read from the database, so every web process gives the same."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from datetime import timedelta

from django.db.models import Count, Max, Min, Sum
from django.http import HttpRequest, HttpResponse
from django.utils import timezone
from django.views.decorators.http import require_safe
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric

from sessions_app import attention, health
from sessions_app.models import Attempt, Session, Sweeper, Turn, WebhookMessage, Worker
from sessions_app.vocabulary import TurnState, WaitingFor

# Totals would fall whenever `prune` runs, which Prometheus would take for a burst of work.
RECENT = timedelta(hours=1)


class RecordCollector:
    def collect(self) -> Iterator[Metric]:
        yield _by("up", "Whether each part works.", "part", health.check())
        yield from _sessions()
        yield from _work()
        yield from _recent_attempts()
        yield _webhooks()


@require_safe
def metrics(request: HttpRequest) -> HttpResponse:
    return HttpResponse(generate_latest(RecordCollector()), content_type=CONTENT_TYPE_PLAIN_0_0_4)


def _sessions() -> Iterator[Metric]:
    statuses = Session.objects.count_by_status()
    yield _by("sessions", "Stored sessions, subagents included.", "status", statuses)

    needy = Session.objects.needing_a_person()
    needs = dict.fromkeys(attention.REASONS, 0)
    needs.update(needy.values_list("own_attention").annotate(count=Count("*")))
    yield _by("attention", "Sessions that themselves need a person.", "need", needs)


def _work() -> Iterator[Metric]:
    now = timezone.now()
    waiting = Turn.objects.filter(state=TurnState.WAITING)
    waits = dict.fromkeys(map(str, WaitingFor), 0)
    waits.update(waiting.values_list("waiting_for").annotate(count=Count("*")))
    yield _by("waiting_turns", "Turns that wait and hold no worker.", "waiting_for", waits)

    queue = Turn.objects.due(now).aggregate(depth=Count("*"), since=Min("wake_at"))
    yield _gauge("queue_depth", "Turns that are ready for a worker.", queue["depth"])
    age = (now - (queue["since"] or now)).total_seconds()
    yield _gauge("queue_age_seconds", "How long the oldest of them has been ready.", age)

    workers = Worker.objects.alive()
    capacity = workers.aggregate(count=Count("*"), slots=Sum("slots", default=0))
    busy = Turn.objects.filter(state=TurnState.RUNNING, worker__in=workers).count()
    yield _gauge("workers", "Workers with a fresh heartbeat.", capacity["count"])
    yield _gauge("worker_slots", "Turns that they can run at once.", capacity["slots"])
    yield _gauge("worker_slots_busy", "Turns that they are running.", busy)
    if swept_at := Sweeper.objects.aggregate(last=Max("ran_at"))["last"]:
        age = max(0, (now - swept_at).total_seconds())
        yield _gauge("sweeper_age_seconds", "Time since any sweeper's last round.", age)


def _recent_attempts() -> Iterator[Metric]:
    recent = Attempt.objects.requests().filter(started_at__gte=timezone.now() - RECENT)
    attempts: Counter[tuple[str, ...]] = Counter()
    tokens: Counter[tuple[str, ...]] = Counter()
    costs: dict[str, float] = defaultdict(float)
    rows = recent.values_list("model", "state", "error_kind", "usage", "cost_usd")
    for model, state, error_kind, usage, cost in rows.iterator():
        attempts[model, state, error_kind] += 1
        tokens.update({(model, kind): count for kind, count in (usage or {}).items()})
        if cost is not None:
            costs[model] += cost
    labels = ["model", "state", "error_kind"]
    yield _family("last_hour_attempts", "Requests begun in the last hour.", labels, attempts)
    yield _family("last_hour_tokens", "Their billed tokens.", ["model", "kind"], tokens)
    yield _by("last_hour_cost_usd", "Their cost, where it is known.", "model", costs)


def _webhooks() -> Metric:
    states = dict.fromkeys(WebhookMessage.State.values, 0)
    states.update(WebhookMessage.objects.values_list("state").annotate(count=Count("*")))
    return _by("webhook_messages", "Webhook messages of the last seven days.", "state", states)


def _gauge(name: str, meaning: str, value: float) -> Metric:
    return _family(name, meaning, [], {(): value})


def _by(name: str, meaning: str, label: str, values: Mapping[str, float]) -> Metric:
    return _family(name, meaning, [label], {(key,): value for key, value in values.items()})


def _family(
    name: str, meaning: str, labels: list[str], values: Mapping[tuple[str, ...], float]
) -> Metric:
    family = GaugeMetricFamily(f"turnwatch_{name}", meaning, labels=labels)
    for key, value in values.items():
        family.add_metric(key, value)
    return family
