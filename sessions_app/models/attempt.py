from typing import Self

from django.db import models
from django.db.models import Q
from django.utils import timezone

from sessions_app.models.base import Fallible, settling_constraints
from sessions_app.vocabulary import OWN_PURPOSES, AttemptState, ErrorKind, Finish, Purpose, choices

# What this session sent to a provider.
REQUEST = ~Q(purpose__in=OWN_PURPOSES) & Q(inherited=False)
# A request that failed before any output, and reported no usage, was not billed.
_UNBILLED = Q(state=AttemptState.FAILED, usage__isnull=True, ending="")
BILLABLE = REQUEST & Q(ended_at__isnull=False) & ~_UNBILLED
# Billed, but with a cost that is unknown or only a lower bound.
UNPRICED = BILLABLE & (Q(cost_usd=None) | Q(estimated_usd__isnull=False))


class AttemptQuerySet(models.QuerySet["Attempt"]):
    def requests(self) -> Self:
        return self.filter(REQUEST)

    def billable(self) -> Self:
        return self.filter(BILLABLE)

    def unpriced(self) -> Self:
        return self.filter(UNPRICED)


class Attempt(Fallible):
    """One request to a provider, or a step of Turnwatch's own."""

    session = models.ForeignKey("Session", models.CASCADE, related_name="attempts", db_index=False)
    turn = models.ForeignKey("Turn", models.CASCADE, related_name="attempts")
    position = models.PositiveIntegerField()
    step = models.PositiveIntegerField()
    number = models.PositiveIntegerField()
    purpose = models.CharField(max_length=20, choices=choices(Purpose), default=Purpose.REPLY.value)
    inherited = models.BooleanField(default=False, help_text="A fork's copy of an earlier one.")
    # A compaction stands in for everything before this position.
    summarizes_before = models.PositiveIntegerField(null=True, blank=True)

    provider = models.CharField(max_length=100, blank=True)
    model = models.CharField(max_length=300, blank=True, help_text="provider/name")
    variant = models.CharField(max_length=100, blank=True)
    fallback_for = models.CharField(
        max_length=300, blank=True, help_text="The model that was asked for, if this is another."
    )
    origin = models.CharField(
        max_length=400, blank=True, help_text="Who may get its signatures back."
    )

    state = models.CharField(
        max_length=20, choices=choices(AttemptState), default=AttemptState.STREAMING.value
    )
    finish = models.CharField(max_length=20, choices=choices(Finish), blank=True)
    raw_finish = models.CharField(max_length=200, blank=True)
    finish_detail = models.TextField(blank=True, help_text="The provider's reason for a block.")
    ending = models.CharField(
        max_length=20, blank=True, help_text="What its terminal meant, if it had one."
    )
    carry = models.JSONField(default=dict, blank=True)
    fallbacks = models.JSONField(default=list, blank=True)
    findings = models.JSONField(
        default=list, blank=True, help_text="Sentences on what was amiss, or was put right."
    )

    usage = models.JSONField(null=True, blank=True)
    context_tokens = models.PositiveBigIntegerField(null=True, blank=True)
    cost_usd = models.FloatField(null=True, blank=True)
    estimated_usd = models.FloatField(
        null=True, blank=True, help_text="An estimate of the cost that was not reported."
    )
    request_tokens = models.PositiveBigIntegerField(
        null=True, blank=True, help_text="Our own estimate of the request's size."
    )
    token_limit = models.PositiveBigIntegerField(
        null=True, blank=True, help_text="The limit that the provider named in an overflow."
    )
    suspected_overflow = models.BooleanField(
        default=False, help_text="It failed in words that we do not know, perhaps for its size."
    )
    refused_option = models.CharField(
        max_length=100, blank=True, help_text="A default of ours that the provider rejected."
    )
    retry_at = models.DateTimeField(
        null=True, blank=True, help_text="With fallbacks: when its model may be asked again."
    )
    first_output_seconds = models.FloatField(null=True, blank=True)
    started_at = models.DateTimeField(default=timezone.now)

    objects = AttemptQuerySet.as_manager()

    class Meta:
        indexes = [
            models.Index(fields=["-started_at"], name="attempt_newest"),
            models.Index(fields=["state", "-started_at"], name="attempt_by_state"),
            models.Index(fields=["provider", "-started_at"], name="attempt_by_provider"),
            models.Index(fields=["error_kind", "-started_at"], name="attempt_by_error"),
        ]
        constraints = [
            *settling_constraints("attempt", AttemptState, ["streaming"]),
            models.UniqueConstraint(
                fields=["session", "position"], name="attempt_has_own_position"
            ),
            models.UniqueConstraint(
                fields=["turn"], condition=Q(ended_at=None), name="attempt_streams_alone"
            ),
        ]

    def __str__(self) -> str:
        if self.is_own:
            return f"{self.purpose.capitalize()} {self.number}"
        return f"Step {self.step}, attempt {self.number}"

    @property
    def is_own(self) -> bool:
        """Turnwatch made its one call. It has no model, no usage, and 0 for its step."""
        return self.purpose in OWN_PURPOSES

    @property
    def overflowed(self) -> bool:
        """A refused option is the whole cause, whatever kind of error the provider gave it."""
        return self.error_kind == ErrorKind.CONTEXT_OVERFLOW and not self.refused_option

    @property
    def was_rejected(self) -> bool:
        return self.error_kind == ErrorKind.INVALID_REQUEST and not self.refused_option

    def is_billable(self) -> bool:
        """Once it is stored as settled. Most replies reach their end, and need no query."""
        if self.ending and not self.inherited:
            return True
        return Attempt.objects.billable().filter(pk=self.pk).exists()
