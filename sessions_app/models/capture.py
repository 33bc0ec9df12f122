from django.db import models


class Capture(models.Model):
    """What crossed the wire in one attempt. Read it through `sessions_app.captures`."""

    attempt = models.OneToOneField(
        "Attempt", models.CASCADE, primary_key=True, related_name="capture"
    )
    transport = models.CharField(max_length=20)
    url = models.TextField(blank=True)
    request_headers = models.JSONField(default=dict)
    request_bytes = models.PositiveBigIntegerField(default=0)
    last_block = models.CharField(max_length=32, blank=True)
    status = models.PositiveSmallIntegerField(null=True, blank=True)
    response_headers = models.JSONField(default=dict)
    request_id = models.TextField(blank=True)
    response_head = models.BinaryField(default=b"", help_text="zlib")
    response_tail = models.BinaryField(default=b"", help_text="zlib")
    response_bytes = models.PositiveBigIntegerField(default=0)
    ended_normally = models.BooleanField(default=False)
    first_byte_seconds = models.FloatField(null=True, blank=True)

    def __str__(self) -> str:
        return f"Capture of {self.attempt_id}"


class RequestBlock(models.Model):
    """A slice of a request body. Requests that begin alike share their leading blocks."""

    id = models.BigAutoField(primary_key=True)
    session = models.ForeignKey("Session", models.CASCADE, related_name="+", db_index=False)
    digest = models.CharField(max_length=32, help_text="Of this block and all before it.")
    previous = models.CharField(max_length=32, blank=True)
    data = models.BinaryField(help_text="zlib")

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["session", "digest"], name="block_stored_once")
        ]

    def __str__(self) -> str:
        return self.digest
