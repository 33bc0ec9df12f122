from typing import Any

from django.core.management.base import CommandError, CommandParser

from dashboard.access import tokens, users
from dashboard.access.models import digest_of
from dashboard.management.base import RecordCommand
from sessions_app.text import storable


class Command(RecordCommand):
    help = "Print a new API token, or list or revoke tokens."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("user", nargs="?", metavar="USER", help="admin by default")
        mode = parser.add_mutually_exclusive_group()
        mode.add_argument("--name", default="", help="what the new token is for")
        mode.add_argument("--list", action="store_true", help="everyone's tokens, or USER's")
        mode.add_argument("--revoke", metavar="TOKEN", help="a token, or its start as listed")

    def handle(self, *, user: str | None, name: str, revoke: str | None, **options: Any) -> None:
        users.ensure_admin()
        known = tokens.unrevoked().filter(user=users.find(user)) if user else tokens.unrevoked()
        if options["list"]:
            for token in known:
                used = token.last_used_at
                use = f"last used {used:%Y-%m-%d %H:%M} UTC" if used else "never used"
                self.stdout.write(f"{token.hint}\t{token.user}\t{use}\t{token.name}")
        elif revoke is not None:
            found = known.filter(hint=storable(revoke)[: tokens.HINT_LENGTH])
            if len(revoke) > tokens.HINT_LENGTH:
                found = found.filter(digest=digest_of(revoke))
            if not found:
                raise CommandError("There is no such token. `turnwatch token --list` shows them.")
            for token in found:
                tokens.revoke(token, self.actor)
                self.stdout.write(f"Revoked {token} of {token.user}.")
        else:
            owner = users.find_active(user or users.FIRST_ADMIN)
            self.stdout.write(tokens.create(owner, self.actor, name))
