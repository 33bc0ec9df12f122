"""What was spent since a moment, at a cost that does not grow on a busy day."""

from datetime import datetime, timedelta
from typing import NamedTuple

from django.core.cache import cache
from django.db.models import Count, Sum
from django.utils import timezone

from sessions_app.catalog import DEMO_PROVIDER
from sessions_app.models import Attempt
from sessions_app.models.attempt import UNPRICED
from sessions_app.vocabulary import AttemptState

# Settled attempts never change, so the sum of many is kept. It expires for the sake of imports
# and pruning, which add and remove them.
WORTH_KEEPING = 1000
KEEP_SECONDS = 60
# An attempt's row may be committed this long after the time that it carries.
COMMIT_LAG = timedelta(seconds=2)


class Spent(NamedTuple):
    cost: float
    unpriced: int
    attempts: int


def spent_since(start: datetime) -> Spent:
    """The demo is left out: its prices are invented."""
    key = f"spent-since-{start.timestamp()}"
    if kept := cache.get(key):
        edge, settled = kept
    else:
        edge = max(start, _all_settled_before())
        settled = _spent(started_at__gte=start, started_at__lt=edge)
        if settled.attempts >= WORTH_KEEPING:
            cache.set(key, (edge, settled), KEEP_SECONDS)
    return Spent(*(a + b for a, b in zip(settled, _spent(started_at__gte=edge), strict=True)))


def _all_settled_before() -> datetime:
    lately = timezone.now() - COMMIT_LAG
    streaming = Attempt.objects.filter(state=AttemptState.STREAMING).order_by("started_at")
    return min(lately, streaming.values_list("started_at", flat=True).first() or lately)


def _spent(**period: datetime) -> Spent:
    return Spent(
        **Attempt.objects.filter(**period)
        .exclude(provider=DEMO_PROVIDER)
        .aggregate(
            cost=Sum("cost_usd", default=0.0),
            unpriced=Count("pk", filter=UNPRICED),
            attempts=Count("*"),
        )
    )
