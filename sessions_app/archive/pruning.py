"""Deletes trees in which nothing is open and nothing has happened for a while, with their files."""

import logging
from datetime import datetime
from uuid import UUID

from django.db.models import Q, QuerySet

from sessions_app import sandbox
from sessions_app.archive.batches import PRUNING, batch, erase
from sessions_app.doorbell import doorbell
from sessions_app.files.store import Store
from sessions_app.files.values import cause_of
from sessions_app.lifecycle.summaries import need_changed
from sessions_app.models import Session, Turn
from sessions_app.review import cloning, deciding
from sessions_app.transitions import OPEN_TURN
from sessions_app.vocabulary import Review

logger = logging.getLogger(__name__)

TREES_PER_BATCH = 100
# A session that changed no file is never listed for review, so nobody would ever decide on it.
_NOTHING_TO_REVIEW = ~Q(review=Review.OPEN) | Q(files_changed=0)


def prunable(before: datetime) -> QuerySet[Session]:
    """Their roots. A change anywhere in a tree is an update of its root."""
    busy = Turn.objects.filter(state__in=OPEN_TURN).values("session__root")
    old = Q(updated_at__lt=before) & ~Q(pk__in=busy) & _NOTHING_TO_REVIEW
    return Session.objects.filter(old | Q(source=PRUNING), parent=None)


def awaiting_review(before: datetime) -> QuerySet[Session]:
    """The roots that are old enough, but that nobody has yet kept or discarded."""
    old = Session.objects.filter(updated_at__lt=before, review=Review.OPEN, parent=None)
    return old.exclude(files_changed=0)


def prune(root_ids: list[UUID], before: datetime) -> int:
    """Returns how many went: a tree that came back to life since it was listed stays."""
    deleted = 0
    for start in range(0, len(root_ids), TREES_PER_BATCH):
        listed = root_ids[start : start + TREES_PER_BATCH]
        for root in Session.objects.filter(pk__in=listed, review__in=(Review.KEPT, Review.OPEN)):
            deciding.look_at_files(root.pk)
        doomed = _condemn(listed, before)
        # The folders go first: once the rows are gone, nothing would lead to them.
        doomed = [root_id for root_id in doomed if _free_folders(root_id)]
        erase(doomed)
        doorbell().ring({}, doomed)
        deleted += len(doomed)
    return deleted


def _free_folders(root_id: UUID) -> bool:
    try:
        cloning.remove(root_id)
        sandbox.forget(root_id)
        cloning.erase(Store(root_id).path)
    except OSError as error:
        logger.warning("Session %s is left for the next prune. %s", root_id, cause_of(error))
        return False
    return True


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
