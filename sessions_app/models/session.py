from collections import Counter
from datetime import datetime
from pathlib import PurePath
from typing import Self

from django.db import models
from django.db.models import Count, Q
from django.utils import timezone

from sessions_app.models.base import Record
from sessions_app.models.turn import lapsed
from sessions_app.text import storable
from sessions_app.transitions import OPEN_TURN
from sessions_app.vocabulary import (
    IDLE,
    UNRESPONSIVE,
    Approvals,
    CheckState,
    Isolation,
    OnInterrupt,
    OnSubagentDrop,
    Review,
    Sandbox,
    Source,
    TurnState,
    choices,
)

STATUSES = [IDLE, *map(str, TurnState), UNRESPONSIVE]


class SessionQuerySet(models.QuerySet["Session"]):
    def for_reading(self) -> Self:
        """With what a view or a row needs, and without the long texts."""
        return self.select_related("current_turn").defer("system_prompt", "current_turn__prompt")

    def with_status(self, *statuses: str) -> Self:
        """A status is the state of the current turn, or `unresponsive` if its lease has run out."""
        has_lapsed = lapsed("current_turn__")
        stated = Q(state__in=[status for status in statuses if status != UNRESPONSIVE])
        if UNRESPONSIVE in statuses:
            return self.filter(stated | has_lapsed)
        return self.filter(stated & ~has_lapsed if set(statuses) & set(OPEN_TURN) else stated)

    def count_by_status(self) -> dict[str, int]:
        counts = Counter(dict.fromkeys(STATUSES, 0))
        counts.update(dict(self.order_by().values_list("state").annotate(count=Count("*"))))
        for state in self.with_status(UNRESPONSIVE).values_list("state", flat=True):
            counts.update({state: -1, UNRESPONSIVE: 1})
        return counts

    def completed(self, since: datetime | None = None) -> Self:
        """Asked of the turns, whose index is in the order in which they ended."""
        done = self.filter(current_turn__state=TurnState.COMPLETED)
        return done.filter(current_turn__ended_at__gte=since) if since else done

    def with_review(self, review: Review) -> Self:
        # The first test repeats the index's condition, which SQLite needs in order to use it.
        return self.filter(review__gt="", review=review)

    def in_folder(self, folder: str) -> Self:
        """Those that work there, or in a clone of it."""
        folder = storable(str(PurePath(folder)))
        return self.filter(Q(workspace=folder) | Q(repository=folder))

    def needing_a_person(self) -> Self:
        """Only where the need is the session's own, so that each need counts once."""
        return self.filter(needs_person=True).exclude(own_attention="")


class Session(Record):
    """One conversation. A subagent is a session with a parent."""

    parent = models.ForeignKey(
        "self", models.CASCADE, null=True, blank=True, related_name="children"
    )
    # A root names itself. Its row is the lock for every change in the tree.
    root = models.ForeignKey("self", models.CASCADE, related_name="tree")
    depth = models.PositiveSmallIntegerField(default=0)
    title = models.CharField(max_length=200, blank=True)
    source = models.CharField(max_length=20, choices=choices(Source), default=Source.NATIVE.value)
    external_id = models.CharField(
        max_length=200, blank=True, help_text="A mirror's id at its source."
    )
    watch = models.CharField(max_length=200, blank=True, help_text="The watched server, if any.")

    workspace = models.TextField(blank=True)
    repository = models.TextField(blank=True, help_text="The folder that was given.")
    forked_from = models.ForeignKey(
        "self", models.SET_NULL, null=True, blank=True, related_name="forks"
    )
    system_prompt = models.TextField(blank=True)
    briefing = models.JSONField(
        null=True, blank=True, help_text="The instruction files, skills and MCP tools it was given."
    )
    model = models.CharField(max_length=300, blank=True)
    variant = models.CharField(max_length=100, blank=True)
    approvals = models.CharField(
        max_length=10, choices=choices(Approvals), default=Approvals.ASK.value
    )
    on_interrupt = models.CharField(
        max_length=10, choices=choices(OnInterrupt), default=OnInterrupt.ASK.value
    )
    on_subagent_drop = models.CharField(
        max_length=10, choices=choices(OnSubagentDrop), default=OnSubagentDrop.REPORT.value
    )
    budget_usd = models.FloatField(null=True, blank=True)
    isolation = models.CharField(
        max_length=10, choices=choices(Isolation), default=Isolation.NONE.value
    )
    sandbox = models.CharField(max_length=10, choices=choices(Sandbox), default=Sandbox.OFF.value)
    # The option is `check`, a name that Django keeps for itself.
    check_command = models.TextField(blank=True)
    check_retries = models.PositiveSmallIntegerField(default=2)
    questions = models.BooleanField(default=False)
    fallback_models = models.JSONField(default=list, blank=True)
    after = models.ForeignKey(
        "self", models.SET_NULL, null=True, blank=True, related_name="followers"
    )

    # Copied from the profile, so that a later edit of the settings changes no session's rights.
    profile = models.CharField(max_length=100, blank=True)
    copy = models.JSONField(default=list, blank=True)
    setup = models.TextField(blank=True)
    instructions = models.TextField(blank=True)
    allow = models.JSONField(default=list, blank=True)
    deny = models.JSONField(default=list, blank=True)
    tools = models.JSONField(null=True, blank=True, help_text="None means every tool.")
    mcp = models.JSONField(null=True, blank=True, help_text="None means every server.")

    grants = models.JSONField(default=list, blank=True, help_text="A root's standing approvals.")
    socket_failures = models.PositiveSmallIntegerField(default=0)

    # Summaries, rewritten by every change so that lists need no joins.
    current_turn = models.OneToOneField(
        "Turn", models.SET_NULL, null=True, blank=True, related_name="+"
    )
    state = models.CharField(max_length=20, default=IDLE)
    attention = models.JSONField(default=list, blank=True, help_text="Its descendants' included.")
    own_attention = models.CharField(max_length=20, blank=True)
    needs_person = models.BooleanField(default=False)
    usage = models.JSONField(null=True, blank=True, help_text="Its descendants' included.")
    cost_usd = models.FloatField(
        null=True, blank=True, help_text="What is known, descendants included."
    )
    estimated_usd = models.FloatField(
        null=True, blank=True, help_text="An estimate of what cut requests cost beyond that."
    )
    unpriced_attempts = models.PositiveIntegerField(default=0)
    last_seq = models.PositiveIntegerField(default=0)
    revision = models.PositiveIntegerField(default=0, help_text="Counts changes here and below.")

    # On a root, for its whole tree. A count is None where it is unknown.
    review = models.CharField(max_length=10, choices=choices(Review), blank=True)
    kept_branch = models.TextField(blank=True)
    kept_commit = models.CharField(max_length=64, blank=True)
    merged_into = models.TextField(blank=True)
    reviewed_by = models.CharField(max_length=200, blank=True, help_text="Who kept or discarded.")
    reviewed_at = models.DateTimeField(null=True, blank=True)
    check_state = models.CharField(max_length=10, choices=choices(CheckState), blank=True)
    files_changed = models.PositiveIntegerField(null=True, blank=True)
    lines_added = models.PositiveIntegerField(null=True, blank=True)
    lines_removed = models.PositiveIntegerField(null=True, blank=True)

    idempotency_key = models.CharField(max_length=64, blank=True)
    request_digest = models.CharField(max_length=64, blank=True)
    created_by = models.CharField(max_length=200, blank=True)
    created_at = models.DateTimeField(default=timezone.now)
    updated_at = models.DateTimeField(default=timezone.now)

    objects = SessionQuerySet.as_manager()

    class Meta:
        indexes = [
            models.Index(fields=["-created_at", "-id"], name="session_newest"),
            models.Index(fields=["state", "-created_at", "-id"], name="session_by_state"),
            models.Index(
                fields=["-created_at", "-id"],
                condition=Q(needs_person=True),
                name="session_needs_person",
            ),
            models.Index(
                fields=["-updated_at", "own_attention"],
                condition=Q(needs_person=True),
                name="session_latest_needs",
            ),
            models.Index(
                fields=["review", "-created_at", "-id"],
                condition=Q(review__gt=""),
                name="session_by_review",
            ),
        ]
        constraints = [
            models.UniqueConstraint(
                fields=["idempotency_key"],
                condition=~Q(idempotency_key=""),
                name="session_created_once",
            ),
            models.UniqueConstraint(
                fields=["source", "external_id"],
                condition=~Q(external_id=""),
                name="session_mirrored_once",
            ),
        ]

    def __str__(self) -> str:
        return self.title or "Untitled session"

    def get_absolute_url(self) -> str:
        return f"/sessions/{self.pk}/"

    @property
    def is_mirror(self) -> bool:
        return self.source != Source.NATIVE

    @property
    def status(self) -> str:
        """`with_status` for one loaded row. The clock decides, so it needs no sweeper."""
        turn = self.current_turn
        return UNRESPONSIVE if turn and turn.is_unresponsive else self.state


class Note(Record):
    """A person's system update, delivered at the next step boundary."""

    session = models.ForeignKey(Session, models.CASCADE, related_name="notes")
    text = models.TextField()
    # The attempt that first carried it; none while it waits.
    attempt = models.ForeignKey(
        "Attempt", models.CASCADE, null=True, blank=True, related_name="notes"
    )
    created_by = models.CharField(max_length=200, blank=True)
    created_at = models.DateTimeField(default=timezone.now)

    def __str__(self) -> str:
        return self.text[:60]


class SearchEntry(models.Model):
    """Distinct words from one stretch of a session, under a full-text index."""

    id = models.BigAutoField(primary_key=True)
    session = models.ForeignKey(Session, models.CASCADE, related_name="+")
    is_title = models.BooleanField(default=False)
    text = models.TextField()

    def __str__(self) -> str:
        return self.text[:60]
