from datetime import timedelta
from typing import Any

from django.core.management.base import CommandError, CommandParser
from django.template.defaultfilters import pluralize
from django.utils import timezone

from dashboard.management.base import RecordCommand
from sessions_app import archive
from sessions_app.doorbell import doorbell

MAX_DAYS = 36_500


class Command(RecordCommand):
    help = (
        "Delete settled session trees in which nothing has happened for some days, with their "
        "clones and snapshots. Work that awaits review stays."
    )

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--older-than", type=float, required=True, metavar="DAYS")
        parser.add_argument("--dry-run", action="store_true", help="only say how many")

    def handle(self, *, older_than: float, dry_run: bool, **_: Any) -> None:
        if not 0 <= older_than <= MAX_DAYS:
            raise CommandError(f"--older-than takes a number of days from 0 to {MAX_DAYS}.")
        before = timezone.now() - timedelta(days=older_than)
        roots = list(archive.prunable(before).values_list("pk", flat=True))
        self.stdout.write(
            f"{'Would delete' if dry_run else 'Deleting'} {len(roots)} settled session "
            f"tree{pluralize(len(roots))}, last changed before {before:%Y-%m-%d %H:%M} UTC."
        )
        if waiting := archive.awaiting_review(before).count():
            self.stdout.write(f"Leaving {waiting} whose work awaits Keep or Discard.")
        self.stdout.flush()
        if dry_run:
            return
        archive.clear_abandoned()
        if roots:
            deleted = archive.prune(roots, before)
            doorbell().flush()
            spared = len(roots) - deleted
            remark = (
                f" Kept {spared} that changed in the meantime, or could not be freed."
                if spared
                else ""
            )
            self.stdout.write(f"Deleted {deleted}.{remark}")
