from datetime import timedelta

from django.conf import settings
from django.db import models
from django.db.models.functions import Now
from django.utils import timezone

from sessions_app.models.base import Record


def lease_length() -> timedelta:
    return timedelta(seconds=settings.TURNWATCH.runner.lease_seconds)


class WorkerQuerySet(models.QuerySet["Worker"]):
    def alive(self) -> "WorkerQuerySet":
        return self.filter(stopped_at=None, heartbeat_at__gte=Now() - lease_length())


class Worker(Record):
    """One life of one worker process."""

    name = models.CharField(max_length=300)
    owner = models.CharField(max_length=200, blank=True, help_text="Tags the `up` that started it.")
    slots = models.PositiveIntegerField()
    draining = models.BooleanField(default=False)
    # Version 1.0's `LastCommit`, which its workers go on writing while a newer one is rolled out.
    last_commit = models.PositiveBigIntegerField(default=0)
    mcp_servers = models.JSONField(null=True, blank=True, help_text="How it finds each one.")
    started_at = models.DateTimeField(default=timezone.now)
    heartbeat_at = models.DateTimeField(default=timezone.now)
    stopped_at = models.DateTimeField(null=True, blank=True)

    objects = WorkerQuerySet.as_manager()

    def __str__(self) -> str:
        return self.name

    @property
    def is_alive(self) -> bool:
        return self.stopped_at is None and self.heartbeat_at >= timezone.now() - lease_length()


class LastCommit(Record):
    """Tells one of a worker's writers whether a commit landed, when its answer was lost."""

    worker = models.ForeignKey(Worker, models.CASCADE, related_name="+")
    number = models.PositiveBigIntegerField(default=0)

    def __str__(self) -> str:
        return f"Commit {self.number}"


class Sweeper(models.Model):
    """The last round of one process's sweeper."""

    name = models.CharField(primary_key=True, max_length=300)
    ran_at = models.DateTimeField()

    def __str__(self) -> str:
        return self.name
