from django.db import models
from django.db.models import Q
from django.utils import timezone

from sessions_app.ids import new_id


class WebhookMessage(models.Model):
    """One message to one endpoint, stored with the change that it tells of."""

    class State(models.TextChoices):
        PENDING = "pending", "pending"
        DELIVERED = "delivered", "delivered"
        FAILED = "failed", "failed"

    id = models.BigAutoField(primary_key=True)
    message_id = models.UUIDField(default=new_id, help_text="Sent as webhook-id with every try.")
    # A chat tool's address is its secret, so only a digest and the host are stored.
    endpoint = models.CharField(max_length=64)
    host = models.CharField(max_length=300)
    type = models.CharField(max_length=40)
    body = models.TextField()
    state = models.CharField(max_length=20, choices=State, default=State.PENDING.value)
    tries = models.PositiveIntegerField(default=0)
    next_try_at = models.DateTimeField(default=timezone.now)
    last_result = models.CharField(max_length=200, blank=True)
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        indexes = [
            models.Index(
                fields=["endpoint", "id"], condition=Q(state="pending"), name="webhook_pending"
            )
        ]

    def __str__(self) -> str:
        return f"{self.type} to {self.host}"
