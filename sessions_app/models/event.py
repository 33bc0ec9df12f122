from typing import Any

from django.db import models
from django.utils import timezone

# Events go only with their session, so these links need no index or check on the hot path.
_LOOSE_LINK: dict[str, Any] = {"db_constraint": False, "db_index": False, "related_name": "+"}


class Event(models.Model):
    """Append-only, numbered per session, and committed with the change that it tells of."""

    id = models.BigAutoField(primary_key=True)
    session = models.ForeignKey("Session", models.CASCADE, related_name="events", db_index=False)
    seq = models.PositiveIntegerField()
    type = models.CharField(max_length=40)
    turn = models.ForeignKey("Turn", models.DO_NOTHING, null=True, blank=True, **_LOOSE_LINK)
    attempt = models.ForeignKey("Attempt", models.DO_NOTHING, null=True, blank=True, **_LOOSE_LINK)
    part = models.ForeignKey("Part", models.DO_NOTHING, null=True, blank=True, **_LOOSE_LINK)
    data = models.JSONField(default=dict, blank=True)
    actor = models.CharField(max_length=200, blank=True, help_text="Empty for Turnwatch itself.")
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        indexes = [models.Index(fields=["-created_at"], name="event_newest")]
        constraints = [models.UniqueConstraint(fields=["session", "seq"], name="event_has_own_seq")]

    def __str__(self) -> str:
        return f"{self.seq} {self.type}"
