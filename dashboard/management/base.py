"""What the commands that act on the record have in common."""

import getpass
from typing import Any

from django.core.management.base import BaseCommand, CommandError

from sessions_app.refusals import Refused
from sessions_app.text import clip, storable


class RecordCommand(BaseCommand):
    """A refusal ends the command with its one sentence."""

    # They import every URL and template tag, which takes longer than the command itself.
    requires_system_checks = []

    @property
    def actor(self) -> str:
        """Whoever can run commands can read the database, so there is no login to name."""
        try:
            return f"command line ({clip(storable(getpass.getuser()), 100)})"
        except (KeyError, OSError):
            return "command line"

    def execute(self, *args: Any, **options: Any) -> str | None:
        try:
            return super().execute(*args, **options)
        except Refused as refusal:
            raise CommandError(str(refusal)) from None
