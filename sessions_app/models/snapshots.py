import msgspec
from django.db import models

from sessions_app.files.values import FileChange


class Snapshots(models.Model):
    """Where a tree's files stand. There is none until a call that can change them is to run."""

    root = models.OneToOneField(
        "Session", models.CASCADE, primary_key=True, related_name="snapshots"
    )
    folder = models.TextField(blank=True)
    store = models.CharField(max_length=16, blank=True, help_text="Which store has these trees.")
    start = models.CharField(max_length=40, blank=True)
    now = models.CharField(max_length=40, blank=True)
    number = models.PositiveBigIntegerField(default=0, help_text="Higher for a later snapshot.")
    reverts = models.PositiveIntegerField(default=0)

    changes = models.JSONField(default=list, blank=True, help_text="From the start until now.")
    count = models.PositiveIntegerField(default=0, help_text="Of changes, listed or not.")
    outside = models.JSONField(default=list, blank=True, help_text="Changed outside any call.")
    failure = models.TextField(blank=True, help_text="Why the last snapshot could not be taken.")
    began_late = models.BooleanField(default=False, help_text="Calls had run before the start.")

    class Meta:
        verbose_name_plural = "snapshots"

    def __str__(self) -> str:
        return f"Snapshots of {self.root_id}"

    @property
    def listed(self) -> list[FileChange]:
        return msgspec.convert(self.changes, list[FileChange])
