"""How each provider and model has behaved over time, summed in the database."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta, tzinfo
from datetime import timezone as fixed_offset
from typing import Any

from django.db.models import (
    BigIntegerField,
    Case,
    Count,
    Exists,
    Max,
    OuterRef,
    Q,
    QuerySet,
    Sum,
    When,
)
from django.db.models.fields.json import KT
from django.db.models.functions import Cast
from django.utils import timezone

from sessions_app.catalog import DEMO_PROVIDER
from sessions_app.models import Attempt, Turn
from sessions_app.models.attempt import UNPRICED
from sessions_app.timeline.scope import EVERYTHING, Scope
from sessions_app.transitions import OPEN_TURN
from sessions_app.vocabulary import AttemptState, TurnState

TOKEN_KINDS = ("input", "cache_read", "cache_write", "output")
RETRIED = "retried"
TURN_OUTCOMES = [state for state in TurnState if state not in OPEN_TURN]
ANY_OUTCOME = "ended"
MAX_TURNS_LISTED = 200
# Each period: the unit of its buckets, and how many there are.
PERIODS = {"today": ("hour", 24), "24h": ("hour", 24), "7d": ("day", 7), "30d": ("day", 30)}
_ROOT = "session__root__"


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
    # Turns that ended, by outcome. One can be aborted although all of its requests completed.
    turns: Counter[str] = field(default_factory=Counter)

    @property
    def turn_count(self) -> int:
        return self.turns.total()

    @property
    def turn_outcomes(self) -> list[tuple[str, int]]:
        return [(ANY_OUTCOME, self.turn_count), *((s, self.turns[s]) for s in TURN_OUTCOMES)]

    @property
    def completed_turns_percent(self) -> int:
        return self.turns[TurnState.COMPLETED] * 100 // (self.turn_count or 1)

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

    @property
    def has_demo(self) -> bool:
        return DEMO_PROVIDER in self.choices


@dataclass
class TurnList:
    total: int
    newest: list[Turn]


def insights(
    period: str, only: str = "", without_demo: bool = False, scope: Scope = EVERYTHING
) -> Insights:
    """`only` names a provider or a model."""
    unit, buckets = PERIODS[period][0], _buckets(period, scope.zone)
    overall, by_time = Totals(), {bucket: Totals() for bucket in buckets}
    by_model: dict[str, Totals] = defaultdict(Totals)
    requests = list(_groups(buckets, scope))
    ended = _ended_turns(buckets[0], scope)
    turns = list(ended.values_list("model", "state").annotate(n=Count("*")))
    for group in requests:
        bucket = buckets[group["bucket"]]
        if _is_chosen(group["model"], only, without_demo):
            for totals in (overall, by_time[bucket], by_model[group["model"]]):
                totals.add(group)
    for model, state, count in turns:
        if _is_chosen(model, only, without_demo):
            overall.turns[state] += count
            by_model[model].turns[state] += count
    models = {group["model"] for group in requests} | {model for model, _, _ in turns}
    choices = {only, *models, *map(_provider, models)} - {""}
    busiest_first = sorted(by_model.items(), key=lambda item: (-item[1].requests, item[0]))
    return Insights(unit, overall, by_time, dict(busiest_first), sorted(choices))


def turns_behind(
    period: str, only: str, without_demo: bool, outcome: str, scope: Scope = EVERYTHING
) -> TurnList:
    """The turns that one of the counts in `insights` stands for."""
    turns = _ended_turns(_buckets(period, scope.zone)[0], scope)
    turns = turns if outcome == ANY_OUTCOME else turns.filter(state=outcome)
    models = turns.values_list("model", flat=True).distinct()
    turns = turns.filter(model__in=[m for m in models if _is_chosen(m, only, without_demo)])
    rows = turns.select_related("session").defer("prompt", "session__system_prompt")
    return TurnList(turns.count(), list(rows.order_by("-ended_at")[:MAX_TURNS_LISTED]))


def requests_behind(found: Insights, scope: Scope) -> QuerySet[Attempt]:
    """Those that `found.overall` sums."""
    return _requests(min(found.by_time), scope).filter(model__in=list(found.by_model))


def _buckets(period: str, zone: tzinfo) -> list[datetime]:
    """When each begins. Their offsets are fixed, so an hour that the clocks repeat is two."""
    unit, length = PERIODS[period]
    hour = timezone.now().astimezone(zone).replace(minute=0, second=0, microsecond=0)
    midnight = hour.replace(hour=0, fold=0)
    if unit == "day":
        starts = [midnight - timedelta(days=back) for back in reversed(range(length))]
    elif period == "today":
        hours = (midnight.astimezone(UTC) + timedelta(hours=n) for n in range(length + 1))
        starts = [start for start in hours if start.astimezone(zone).date() == hour.date()]
    else:
        starts = [hour.astimezone(UTC) - timedelta(hours=back) for back in reversed(range(length))]
    local = (start.astimezone(UTC).astimezone(zone) for start in starts)
    return [at.replace(tzinfo=fixed_offset(at.utcoffset() or timedelta())) for at in local]


def _provider(model: str) -> str:
    return model.partition("/")[0]


def _is_chosen(model: str, only: str, without_demo: bool) -> bool:
    if without_demo and _provider(model) == DEMO_PROVIDER:
        return False
    return only in ("", model, _provider(model))


def _ended_turns(start: datetime, scope: Scope) -> QuerySet[Turn]:
    ended = Turn.objects.filter(state__in=TURN_OUTCOMES, ended_at__gte=start, inherited=False)
    return scope.narrow(ended, _ROOT)


def _requests(start: datetime, scope: Scope) -> QuerySet[Attempt]:
    settled = Attempt.objects.requests().filter(started_at__gte=start, ended_at__isnull=False)
    return scope.narrow(settled, _ROOT)


def _groups(buckets: list[datetime], scope: Scope) -> Iterable[Mapping[str, Any]]:
    later = Attempt.objects.filter(
        session=OuterRef("session"),
        position__gt=OuterRef("position"),
        turn=OuterRef("turn"),
    )
    goes_on = Turn.objects.filter(pk=OuterRef("turn"), ended_at=None)
    tokens = {f"{k}_tokens": Sum(Cast(KT(f"usage__{k}"), BigIntegerField())) for k in TOKEN_KINDS}
    # Not `Trunc`, which on SQLite calls Python for each row.
    edges = [When(started_at__gte=start, then=index) for index, start in enumerate(buckets)]
    return (
        _requests(buckets[0], scope)
        .annotate(
            bucket=Case(*reversed(edges)),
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
