import json
from typing import Any, Self

import msgspec
from django.db import models
from django.db.models import Q
from django.utils import timezone

from sessions_app import sentences, tools
from sessions_app.files.values import CallFiles, FileChange
from sessions_app.models.base import Record
from sessions_app.text import clip, storable
from sessions_app.transitions import OPEN_TOOL
from sessions_app.vocabulary import Effect, NotRun, PartType, ToolState, choices

MAX_PATH_CHARACTERS = 500
# What the explanation of a denied call begins with, before the person's own words.
DENIAL_LEAD = "Their reason: "
NOT_RECORDED = "No snapshots were taken when it ran."
NOT_YET = "A call was cut off, and no worker has yet looked at what it changed."

_CHANGING = ("", Effect.CHANGES)
_STARTED = ["running", "completed", "failed", "interrupted", "dropped"]
_UNSTARTED = [*(state for state in OPEN_TOOL if state != "running"), "not_run"]


class PartQuerySet(models.QuerySet["Part"]):
    def changing(self) -> Self:
        """The calls that began, and could change files."""
        return self.filter(type=PartType.TOOL, effect__in=_CHANGING, started_at__isnull=False)


class Part(Record):
    """Text, reasoning, a refusal or a tool call, in order within its attempt."""

    session = models.ForeignKey("Session", models.CASCADE, related_name="parts")
    attempt = models.ForeignKey("Attempt", models.CASCADE, related_name="parts", db_index=False)
    index = models.PositiveIntegerField()
    type = models.CharField(max_length=20, choices=choices(PartType))
    text = models.TextField(blank=True)
    replay = models.JSONField(
        default=dict, blank=True, help_text="Signatures, for the origin alone."
    )

    name = models.CharField(max_length=200, blank=True)
    effect = models.CharField(max_length=20, choices=choices(Effect), blank=True)
    call_id = models.CharField(max_length=500, blank=True)
    # JSON as text: PostgreSQL's JSON types cannot hold the NUL that a model may put in a command.
    arguments = models.TextField(blank=True, help_text="Empty unless they were whole and valid.")
    raw_arguments = models.TextField(
        blank=True, help_text="What came instead. Never run or replayed."
    )
    argument_bytes = models.PositiveIntegerField(default=0)
    state = models.CharField(max_length=20, choices=choices(ToolState), blank=True)
    # Why it did not complete: a `NotRun` word, or else an error kind or "error".
    reason = models.CharField(max_length=20, blank=True)
    summary = models.TextField(blank=True, help_text="A few words of ours for the card.")
    explanation = models.TextField(blank=True, help_text="What the model is told about `not_run`.")
    output = models.TextField(blank=True)
    # Both are 0 unless the output was too long for that field, and is kept in pieces.
    output_bytes = models.PositiveBigIntegerField(default=0)
    output_lines = models.PositiveBigIntegerField(default=0)
    # Of a call that has not run, the change that a person was asked to approve.
    diff = models.TextField(blank=True)
    path = models.CharField(
        max_length=MAX_PATH_CHARACTERS,
        blank=True,
        help_text="The file that it read or changed, or the name of its kept output.",
    )
    digest = models.CharField(
        max_length=64, blank=True, help_text="Of that file, as the model then knew it."
    )
    exit_code = models.IntegerField(null=True, blank=True)
    blocked_hosts = models.JSONField(
        default=list, blank=True, help_text="What the sandbox's proxy refused."
    )
    files = models.JSONField(
        null=True, blank=True, help_text="Its snapshots, and the files that it changed."
    )
    files_due = models.BooleanField(
        null=True, blank=True, help_text="Its last snapshot, or its Revert, is yet to be finished."
    )
    answered_by = models.CharField(
        max_length=200, blank=True, help_text="Who approved or denied it."
    )
    child = models.ForeignKey(
        "Session", models.SET_NULL, null=True, blank=True, related_name="calls"
    )

    created_at = models.DateTimeField(default=timezone.now)
    started_at = models.DateTimeField(
        null=True, blank=True, help_text="When the tool began to run."
    )
    ended_at = models.DateTimeField(null=True, blank=True)

    objects = PartQuerySet.as_manager()

    class Meta:
        indexes = [
            models.Index(fields=["session"], condition=Q(files_due=True), name="part_files_due"),
            models.Index(fields=["session", "index"], condition=Q(ended_at=None), name="part_open"),
            models.Index(fields=["session", "ended_at"], name="part_by_end"),
            models.Index(fields=["session", "path", "ended_at"], name="part_by_path"),
            models.Index(fields=["session"], condition=Q(state="failed"), name="part_failed"),
            models.Index(fields=["-created_at"], name="part_newest"),
            models.Index(fields=["state", "-created_at"], name="part_by_state"),
        ]
        constraints = [
            models.UniqueConstraint(fields=["attempt", "index"], name="part_has_own_index"),
            models.CheckConstraint(
                name="tool_has_start_iff_started",
                condition=(~Q(type="tool") & Q(state=""))
                | Q(type="tool", state__in=_STARTED, started_at__isnull=False)
                | Q(type="tool", state__in=_UNSTARTED, started_at=None),
            ),
            models.CheckConstraint(
                name="tool_has_end_iff_settled",
                condition=Q(state="")
                | Q(state__in=OPEN_TOOL, ended_at=None)
                | (~Q(state__in=OPEN_TOOL) & Q(ended_at__isnull=False)),
            ),
            models.CheckConstraint(
                name="tool_has_reason_unless_success",
                condition=Q(state__in=["", "completed", *OPEN_TOOL]) | ~Q(reason=""),
            ),
            models.CheckConstraint(
                name="not_run_reason_is_known",
                condition=~Q(state="not_run") | Q(reason__in=[str(word) for word in NotRun]),
            ),
        ]

    def __str__(self) -> str:
        return f"{self.name} call" if self.type == PartType.TOOL else self.type

    @property
    def input(self) -> dict[str, Any] | None:
        return json.loads(self.arguments) if self.arguments else None

    @property
    def is_task(self) -> bool:
        return (self.effect or tools.effect_of(self.name)) == Effect.DELEGATES

    @property
    def may_change(self) -> bool:
        """Such a call waits for approval, and is never passed over while its outcome is unknown."""
        return self.effect in _CHANGING

    @property
    def may_not_have_started(self) -> bool:
        return self.summary == sentences.MAY_NOT_HAVE_STARTED

    @property
    def call_files(self) -> CallFiles:
        return msgspec.convert(self.files or {}, CallFiles)

    @property
    def changes(self) -> list[FileChange] | None:
        """None while it has not ended, and where they are unknown. A subagent has its own."""
        if self.state == ToolState.NOT_RUN or not (self.may_change or self.is_task):
            return []
        return self.call_files.changes

    @property
    def changes_unknown(self) -> str:
        """Why, for a call that has ended."""
        if self.state in OPEN_TOOL or self.changes is not None:
            return ""
        if self.is_task:
            return "Its subagent's calls each show their own."
        return NOT_YET if self.files_due else self.call_files.unknown or NOT_RECORDED

    @property
    def can_revert(self) -> bool:
        return bool(self.changes) and not self.call_files.reverted_by

    @property
    def subject(self) -> str:
        return tools.subject(self.name, self.input)

    @property
    def denial_reason(self) -> str:
        return self.explanation.removeprefix(DENIAL_LEAD) if self.reason == NotRun.DENIED else ""

    @staticmethod
    def path_for(name: str) -> str:
        return storable(clip(name, MAX_PATH_CHARACTERS))


class Chunk(models.Model):
    """Text or output of an open part. Appending keeps a checkpoint's cost flat as a reply grows."""

    id = models.BigAutoField(primary_key=True)
    part = models.ForeignKey(Part, models.CASCADE, related_name="chunks", db_index=False)
    offset = models.PositiveIntegerField(help_text="In code points.")
    text = models.TextField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["part", "offset"], name="chunk_stored_once")]

    def __str__(self) -> str:
        return f"{self.part_id} at {self.offset}"


class OutputPiece(models.Model):
    """A stretch of a long output. It is stored while the command runs, so a kill loses little."""

    id = models.BigAutoField(primary_key=True)
    part = models.ForeignKey(Part, models.CASCADE, related_name="pieces", db_index=False)
    offset = models.PositiveBigIntegerField(help_text="In bytes.")
    data = models.BinaryField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["part", "offset"], name="piece_stored_once")]

    def __str__(self) -> str:
        return f"{self.part_id} at {self.offset}"
