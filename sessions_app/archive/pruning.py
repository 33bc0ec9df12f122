"""Deletes trees in which nothing is open and nothing has happened for a while."""

from datetime import datetime
from uuid import UUID

from django.db.models import Q, QuerySet

from sessions_app.archive.batches import PRUNING, batch, erase
from sessions_app.doorbell import doorbell
from sessions_app.lifecycle.summaries import need_changed
from sessions_app.models import Session, Turn
from sessions_app.transitions import OPEN_TURN

TREES_PER_BATCH = 100


def prunable(before: datetime) -> QuerySet[Session]:
    """Their roots. A change anywhere in a tree is an update of its root."""
    busy = Turn.objects.filter(state__in=OPEN_TURN).values("session__root")
    old = Q(updated_at__lt=before) & ~Q(pk__in=busy)
    return Session.objects.filter(old | Q(source=PRUNING), parent=None)


def prune(root_ids: list[UUID], before: datetime) -> int:
    """Returns how many went: a tree that came back to life since it was listed stays."""
    deleted = 0
    for start in range(0, len(root_ids), TREES_PER_BATCH):
        doomed = _condemn(root_ids[start : start + TREES_PER_BATCH], before)
        erase(doomed)
        doorbell().ring({}, doomed)
        deleted += len(doomed)
    return deleted


def _condemn(root_ids: list[UUID], before: datetime) -> list[UUID]:
    with batch():
        roots = Session.objects.filter(pk__in=root_ids).order_by("pk")
        locked = list(roots.select_for_update(no_key=True).values_list("pk", flat=True))
        doomed = list(prunable(before).filter(pk__in=locked).values_list("pk", flat=True))
        for session in Session.objects.filter(root__in=doomed).exclude(own_attention=""):
            need, session.own_attention = session.own_attention, ""
            need_changed.send(Session, session=session, turn=None, previous=need)
        Session.objects.filter(root__in=doomed).update(source=PRUNING, external_id="")
    return doomed
