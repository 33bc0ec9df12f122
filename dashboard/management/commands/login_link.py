from typing import Any

from django.conf import settings
from django.core.management.base import CommandParser

from dashboard.access import links, users
from dashboard.management.base import RecordCommand


class Command(RecordCommand):
    help = "Print a one-time sign-in link."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("user", nargs="?", default=users.FIRST_ADMIN, metavar="USER")

    def handle(self, *, user: str, **_: Any) -> None:
        users.ensure_admin()
        self.stdout.write(settings.PUBLIC_URL + links.sign_in_path(user, self.actor))
