"""What was spent since a moment, at a cost that does not grow on a busy day."""

from datetime import datetime, timedelta
from hashlib import sha256
from typing import NamedTuple

from django.core.cache import cache
from django.db.models import Count, Sum
from django.utils import timezone

from sessions_app.catalog import DEMO_PROVIDER
from sessions_app.models import Attempt
from sessions_app.models.attempt import UNPRICED
from sessions_app.timeline.scope import EVERYTHING, Scope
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


def spent_since(start: datetime, scope: Scope = EVERYTHING) -> Spent:
    """The demo is left out: its prices are invented."""
    key = f"spent-since-{start.timestamp()}-{sha256(ascii(scope.filters).encode()).hexdigest()}"
    if kept := cache.get(key):
        edge, settled = kept
    else:
        edge = max(start, _all_settled_before())
        settled = _spent(scope, started_at__gte=start, started_at__lt=edge)
        if settled.attempts >= WORTH_KEEPING:
            cache.set(key, (edge, settled), KEEP_SECONDS)
    lately = _spent(scope, started_at__gte=edge)
    return Spent(*(a + b for a, b in zip(settled, lately, strict=True)))


def _all_settled_before() -> datetime:
    lately = timezone.now() - COMMIT_LAG
    streaming = Attempt.objects.filter(state=AttemptState.STREAMING).order_by("started_at")
    return min(lately, streaming.values_list("started_at", flat=True).first() or lately)


def _spent(scope: Scope, **period: datetime) -> Spent:
    return Spent(
        **scope.narrow(Attempt.objects.filter(**period), "session__root__")
        .exclude(provider=DEMO_PROVIDER)
        .aggregate(
            cost=Sum("cost_usd", default=0.0),
            unpriced=Count("pk", filter=UNPRICED),
            attempts=Count("*"),
        )
    )
