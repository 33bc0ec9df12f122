"""How each provider and model has behaved over time, summed in the database."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Any

from django.db.models import (
    BigIntegerField,
    Case,
    Count,
    Exists,
    Max,
    OuterRef,
    Q,
    Sum,
    TextField,
    When,
)
from django.db.models.fields.json import KT
from django.db.models.functions import Cast, Left
from django.utils import timezone

from sessions_app.models import Attempt, Turn
from sessions_app.timeline.spending import UNPRICED
from sessions_app.vocabulary import AttemptState

TOKEN_KINDS = ("input", "cache_read", "cache_write", "output")
RETRIED = "retried"
# Each period: the unit of its buckets, and how many there are.
PERIODS = {"24h": ("hour", 24), "7d": ("day", 7), "30d": ("day", 30)}
_BUCKETS = {"hour": "%Y-%m-%d %H", "day": "%Y-%m-%d"}


@dataclass
class Totals:
    """Of settled attempts. A failed one that was tried again has the outcome `RETRIED`."""

    outcomes: Counter[str] = field(default_factory=Counter)
    retries: Counter[str] = field(default_factory=Counter)
    tokens: Counter[str] = field(default_factory=Counter)
    cost: float | None = None
    unpriced: int = 0
    # Attempts that had begun to answer, and were then cut off.
    abandoned: int = 0
    abandoned_cost: float | None = None
    abandoned_unpriced: int = 0
    timed: int = 0
    first_token_sum: float = 0
    slowest_first_token: float | None = None

    @property
    def requests(self) -> int:
        return self.outcomes.total()

    @property
    def token_count(self) -> int:
        return self.tokens.total()

    @property
    def completed_percent(self) -> int:
        return self.outcomes[AttemptState.COMPLETED] * 100 // (self.requests or 1)

    @property
    def first_token(self) -> float | None:
        return self.first_token_sum / self.timed if self.timed else None

    def add(self, group: Mapping[str, Any]) -> None:
        state, count, cost = group["state"], group["count"], group["cost"]
        retried = group["retried"]
        self.outcomes[RETRIED if retried else state] += count
        if retried:
            self.retries[group["error_kind"]] += count
        self.tokens.update({kind: int(group[f"{kind}_tokens"] or 0) for kind in TOKEN_KINDS})
        self.cost = _plus(self.cost, cost)
        self.unpriced += group["unpriced"]
        if state not in (AttemptState.COMPLETED, AttemptState.FAILED):
            self.abandoned += count
            self.abandoned_cost = _plus(self.abandoned_cost, cost)
            self.abandoned_unpriced += group["unpriced"]
        if group["timed"]:
            self.timed += group["timed"]
            self.first_token_sum += group["first_token_sum"]
            self.slowest_first_token = max(self.slowest_first_token or 0, group["slowest"])


@dataclass
class Insights:
    unit: str
    overall: Totals
    by_time: dict[datetime, Totals]
    by_model: dict[str, Totals]
    # Every provider and model in the period, whatever the filter.
    choices: list[str]


def insights(period: str, only: str = "") -> Insights:
    """`only` names a provider or a model."""
    unit, length = PERIODS[period]
    last = timezone.now().replace(minute=0, second=0, microsecond=0)
    last = last if unit == "hour" else last.replace(hour=0)
    buckets = [last - timedelta(**{f"{unit}s": back}) for back in reversed(range(length))]
    overall, by_time = Totals(), {bucket: Totals() for bucket in buckets}
    by_model: dict[str, Totals] = defaultdict(Totals)
    choices: set[str] = set()
    for group in _groups(buckets[0], unit):
        names = (group["model"], group["model"].partition("/")[0])
        choices.update(filter(None, names))
        bucket = datetime.strptime(group["bucket"], _BUCKETS[unit]).replace(tzinfo=UTC)
        if bucket in by_time and (not only or only in names):
            for totals in (overall, by_time[bucket], by_model[group["model"]]):
                totals.add(group)
    busiest_first = sorted(by_model.items(), key=lambda item: (-item[1].requests, item[0]))
    return Insights(unit, overall, by_time, dict(busiest_first), sorted(choices))


def _groups(start: datetime, unit: str) -> Iterable[Mapping[str, Any]]:
    later = Attempt.objects.filter(
        session=OuterRef("session"),
        position__gt=OuterRef("position"),
        turn=OuterRef("turn"),
    )
    goes_on = Turn.objects.filter(pk=OuterRef("turn"), ended_at=None)
    tokens = {f"{k}_tokens": Sum(Cast(KT(f"usage__{k}"), BigIntegerField())) for k in TOKEN_KINDS}
    return (
        Attempt.objects.filter(started_at__gte=start, ended_at__isnull=False)
        .annotate(
            # Both databases write a time in UTC this way. SQLite's `Trunc` calls Python per row.
            bucket=Left(Cast("started_at", TextField()), len(f"{start:{_BUCKETS[unit]}}")),
            retried=Case(
                When(~Q(state=AttemptState.FAILED), then=False),
                default=Exists(later) | Exists(goes_on),
            ),
        )
        .values("bucket", "model", "state", "error_kind", "retried")
        .annotate(
            count=Count("pk"),
            cost=Sum("cost_usd"),
            unpriced=Count("pk", filter=UNPRICED),
            timed=Count("first_output_seconds"),
            first_token_sum=Sum("first_output_seconds"),
            slowest=Max("first_output_seconds"),
            **tokens,
        )
    )


def _plus(known: float | None, more: float | None) -> float | None:
    return known if more is None else (known or 0) + more
