from datetime import datetime
from typing import Self

from django.db import models
from django.db.models import Q
from django.db.models.functions import Now
from django.utils import timezone

from sessions_app.models.base import Fallible, Record, settling_constraints
from sessions_app.transitions import OPEN_TURN
from sessions_app.vocabulary import Source, Trigger, TurnState, WaitingFor, choices


def lapsed(prefix: str = "") -> Q:
    """Open turns whose lease has run out, by this process's clock, as pages judge it.

    `prefix` leads to the turn from another model, as "current_turn__" does.
    """
    return Q(**{f"{prefix}state__in": OPEN_TURN, f"{prefix}lease_expires_at__lt": timezone.now()})


class TurnQuerySet(models.QuerySet["Turn"]):
    def due(self, at: datetime | None = None) -> Self:
        """Ready for a worker by `at`, which is the database's clock unless it is given."""
        return self.filter(wake_at__lte=at or Now(), session__source=Source.NATIVE)

    def unresponsive(self) -> Self:
        return self.filter(lapsed())


class Turn(Fallible):
    """The work caused by one prompt, resume or late subagent result."""

    session = models.ForeignKey("Session", models.CASCADE, related_name="turns")
    # Its place in the conversation, on one scale with attempts. None while it is in the queue.
    position = models.PositiveIntegerField(null=True, blank=True)
    trigger = models.CharField(max_length=20, choices=choices(Trigger))
    inherited = models.BooleanField(default=False, help_text="A fork's copy of an earlier one.")
    prompt = models.TextField(blank=True)
    model = models.CharField(max_length=300, blank=True)
    variant = models.CharField(max_length=100, blank=True)
    model_choice = models.JSONField(
        default=dict,
        blank=True,
        help_text="The model and variant that its prompt named. The rest follows the session.",
    )
    resumes = models.OneToOneField(
        "self", models.CASCADE, null=True, blank=True, related_name="resumed_by"
    )
    auto_resumes = models.PositiveIntegerField(
        default=0, help_text="In a row, with no step between."
    )
    # The parent's `task` call that asked for this turn.
    call = models.ForeignKey("Part", models.SET_NULL, null=True, blank=True, related_name="+")

    state = models.CharField(
        max_length=20, choices=choices(TurnState), default=TurnState.QUEUED.value
    )
    waiting_for = models.CharField(max_length=20, choices=choices(WaitingFor), blank=True)
    step = models.PositiveIntegerField(default=1, help_text="The step that is asked next.")
    answered = models.BooleanField(default=False, help_text="It completed with final text.")
    # When a worker should take it up. Wake times live here because Redis may lose them.
    wake_at = models.DateTimeField(null=True, blank=True)

    worker = models.ForeignKey(
        "Worker", models.SET_NULL, null=True, blank=True, related_name="turns"
    )
    fence = models.PositiveIntegerField(default=0)
    lease_expires_at = models.DateTimeField(null=True, blank=True)
    progress_at = models.DateTimeField(null=True, blank=True)
    stalled = models.BooleanField(default=False)
    stalled_at = models.DateTimeField(null=True, blank=True)
    stop_requested = models.BooleanField(default=False)
    stopped_by = models.CharField(max_length=200, blank=True)
    dismissed_at = models.DateTimeField(null=True, blank=True)
    keeps_holding = models.BooleanField(
        default=False, help_text="It is dismissed, and the turns behind it stay held."
    )

    created_by = models.CharField(max_length=200, blank=True)
    created_at = models.DateTimeField(default=timezone.now)
    started_at = models.DateTimeField(null=True, blank=True)

    objects = TurnQuerySet.as_manager()

    class Meta:
        indexes = [
            models.Index(fields=["state", "ended_at"], name="turn_by_state"),
            models.Index(fields=["wake_at"], condition=Q(wake_at__isnull=False), name="turn_due"),
            models.Index(fields=["-created_at"], name="turn_newest"),
            models.Index(fields=["state", "-created_at"], name="turn_newest_by_state"),
            models.Index(fields=["error_kind", "-created_at"], name="turn_by_error"),
        ]
        constraints = [
            *settling_constraints("turn", TurnState, OPEN_TURN),
            models.UniqueConstraint(fields=["session", "position"], name="turn_has_own_position"),
            models.UniqueConstraint(
                fields=["session"],
                condition=Q(position__isnull=False, ended_at=None),
                name="turn_runs_alone",
            ),
            models.CheckConstraint(
                name="turn_runs_under_lease",
                condition=~Q(state="running") | Q(lease_expires_at__isnull=False),
            ),
            models.CheckConstraint(
                name="turn_waits_for_something",
                condition=(Q(state="waiting") & ~Q(waiting_for=""))
                | (~Q(state="waiting") & Q(waiting_for="")),
            ),
        ]

    def __str__(self) -> str:
        return f"{self.trigger} turn, {self.state}"

    @property
    def is_open(self) -> bool:
        return self.ended_at is None

    @property
    def is_unresponsive(self) -> bool:
        """`lapsed` for one loaded row."""
        expiry = self.lease_expires_at
        return self.is_open and expiry is not None and expiry < timezone.now()

    @property
    def stamp(self) -> str:
        """Tells this turn from a later one, and its stall from its failure."""
        return f"{self.pk}.{'open' if self.is_open else 'ended'}"

    @property
    def awaits_restarted_subagents(self) -> bool:
        """A resume that has not begun, since subagents that a person restarted are at work."""
        return self.waiting_for == WaitingFor.SUBAGENT and self.started_at is None

    @property
    def was_withdrawn(self) -> bool:
        """A person's prompt that was stopped before it began. The model never sees it."""
        untouched = self.started_at is None and self.state == TurnState.CANCELLED
        return untouched and self.trigger == Trigger.PROMPT and self.call_id is None


class Delivery(Record):
    """A child turn's result, handed to the parent once: for its call, or as a late turn.

    If the call had already dropped, the result is in the prompt of the resume that waited for it.
    """

    child_turn = models.OneToOneField(Turn, models.CASCADE, related_name="delivery")
    call = models.ForeignKey(
        "Part", models.CASCADE, null=True, blank=True, related_name="deliveries"
    )
    late_turn = models.OneToOneField(
        Turn, models.CASCADE, null=True, blank=True, related_name="carries"
    )
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        verbose_name_plural = "deliveries"
        constraints = [
            models.CheckConstraint(
                name="delivery_has_one_route",
                condition=Q(call=None, late_turn__isnull=False)
                | Q(call__isnull=False, late_turn=None),
            )
        ]

    def __str__(self) -> str:
        return f"Result of turn {self.child_turn_id}"
