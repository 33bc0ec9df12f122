import sys
from typing import Any
from uuid import UUID

from django.core.management.base import CommandError, CommandParser

from dashboard.management.base import RecordCommand
from sessions_app import archive


class Command(RecordCommand):
    help = "Write a session and its descendants as JSON."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("id", metavar="ID", help="the session's id")

    def handle(self, *, id: str, **_: Any) -> None:
        try:
            session_id = UUID(id)
        except ValueError:
            raise CommandError(f"{id[:80]!r} is not a session's id.") from None
        # As bytes: the file is UTF-8 whatever the terminal's encoding is.
        archive.write_export(session_id, sys.stdout.buffer)
        sys.stdout.buffer.flush()
