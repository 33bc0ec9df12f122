import zlib

from django.db import models
from django.utils import timezone

from sessions_app.models.base import Record


class Original(models.Model):
    """What a mirror was made from: the imported file, or the server's last settled answer."""

    session = models.OneToOneField(
        "Session", models.CASCADE, primary_key=True, related_name="original"
    )
    generation = models.PositiveSmallIntegerField(help_text="The major version of its format.")
    file_name = models.TextField(blank=True, help_text="Empty for a watched session.")
    compressed = models.BinaryField(help_text="zlib")
    size = models.PositiveBigIntegerField(help_text="In bytes, before compression.")
    title = models.CharField(max_length=200, blank=True, help_text="The title at the source.")
    # Kept here because the parent may be imported later, or never.
    parent_external_id = models.CharField(max_length=200, blank=True, db_index=True)
    # A bare list of messages may not name its session, and is recognized by this.
    first_message = models.CharField(max_length=200, blank=True, db_index=True)
    as_of = models.DateTimeField(help_text="The latest time that it mentions.")
    witnessed = models.JSONField(
        default=dict, blank=True, help_text="What the watcher saw and the source does not store."
    )
    stored_at = models.DateTimeField(default=timezone.now)

    def __str__(self) -> str:
        return self.file_name or self.title or str(self.pk)

    @property
    def content(self) -> bytes:
        return zlib.decompress(self.compressed)


class WatchedServer(models.Model):
    """Which process follows one `[[watch]]` entry, and how that is going."""

    class State(models.TextChoices):
        CONNECTING = "connecting"
        LIVE = "live"
        UNREACHABLE = "unreachable"
        UNAUTHORIZED = "unauthorized"
        UNRECOGNIZED = "unrecognized"

    name = models.CharField(primary_key=True, max_length=200)
    holder = models.CharField(max_length=300, blank=True, help_text="The watching process.")
    held_until = models.DateTimeField(null=True, blank=True)
    state = models.CharField(max_length=20, choices=State, default=State.CONNECTING.value)
    cause = models.TextField(blank=True, help_text="The low-level cause, free of secrets.")
    version = models.CharField(max_length=100, blank=True)
    unreadable_sessions = models.PositiveIntegerField(default=0)
    contact_at = models.DateTimeField(null=True, blank=True)
    caught_up_to = models.BigIntegerField(
        null=True, blank=True, help_text="On the server's clock, in epoch milliseconds."
    )

    def __str__(self) -> str:
        return self.name


class Handover(models.Model):
    """A watched subagent was restarted from here, so its next result is owed to its parent."""

    child = models.OneToOneField("Session", models.CASCADE, primary_key=True, related_name="+")
    after_position = models.PositiveIntegerField(help_text="Of the turn that was cut.")
    created_at = models.DateTimeField(default=timezone.now)

    def __str__(self) -> str:
        return f"Result of {self.child_id}"


class HookToken(models.Model):
    """Lets one installed hook ask for approvals. It belongs to no user, and can do nothing else."""

    settings_file = models.TextField(unique=True, help_text="Where the hook was installed.")
    digest = models.CharField(max_length=64, unique=True, help_text="SHA-256")
    created_at = models.DateTimeField(default=timezone.now)

    def __str__(self) -> str:
        return self.settings_file


class ApprovalRequest(Record):
    """A tool's hook waits for a person's answer. The row lasts as long as the wait."""

    external_id = models.CharField(max_length=200, help_text="Of the session that asks.")
    name = models.CharField(max_length=200, help_text="Of the tool that would run.")
    input = models.JSONField()
    standing = models.JSONField(default=list, help_text="What Always would allow, as offered.")
    held_until = models.DateTimeField(help_text="Renewed by the web process that waits.")
    decision = models.CharField(max_length=10, blank=True)
    reason = models.TextField(blank=True)

    def __str__(self) -> str:
        return f"{self.name} in {self.external_id}"
