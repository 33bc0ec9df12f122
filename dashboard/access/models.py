import hashlib

from django.conf import settings
from django.db import models
from django.utils import timezone


def digest_of(secret: str) -> str:
    """Secrets are long and random, so a fast hash is enough to keep them out of the database."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


class Credential(models.Model):
    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="+")
    digest = models.CharField(max_length=64, unique=True, editable=False)
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        abstract = True


class SignInLink(Credential):
    """Deleted by its one use."""

    def __str__(self) -> str:
        return f"Sign-in link for {self.user}"


class ApiToken(Credential):
    """It acts with whatever role its user has at the time."""

    name = models.CharField(max_length=100, blank=True)
    hint = models.CharField(max_length=12, help_text="How the token begins.")
    last_used_at = models.DateTimeField(null=True, blank=True)
    revoked_at = models.DateTimeField(null=True, blank=True)

    class Meta:
        verbose_name = "API token"

    def __str__(self) -> str:
        return f"{self.name} ({self.hint}…)" if self.name else f"{self.hint}…"


class AccessEvent(models.Model):
    """A change to who can get in. What people do to sessions is in the sessions' own events."""

    type = models.CharField(max_length=40)
    username = models.CharField(max_length=150, help_text="Whose access it concerns.")
    detail = models.CharField(max_length=200, blank=True)
    actor = models.CharField(max_length=200, blank=True, help_text="Empty for Turnwatch itself.")
    created_at = models.DateTimeField(default=timezone.now)

    def __str__(self) -> str:
        return f"{self.type}: {self.username}"


class Receipt(models.Model):
    """The answer to a request that came with a key, kept for when the same one comes again."""

    key = models.CharField(max_length=64, unique=True)
    body_digest = models.CharField(max_length=64)
    status = models.PositiveSmallIntegerField(null=True, help_text="Empty until it is answered.")
    headers = models.JSONField(default=dict)
    content = models.TextField(blank=True)
    created_at = models.DateTimeField(default=timezone.now, db_index=True)

    def __str__(self) -> str:
        return f"Receipt of {self.created_at:%F %T}"


def record(type: str, username: str, actor: str, detail: object = "") -> None:
    AccessEvent.objects.create(type=type, username=username, actor=actor, detail=str(detail))
