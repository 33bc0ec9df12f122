from typing import Any

from django.core.management.base import BaseCommand, CommandError

from sessions_app import audit
from sessions_app.models import Session


class Command(BaseCommand):
    help = "Checks the record against the laws. Exits 1 and names each breach."

    def handle(self, *args: Any, **options: Any) -> None:
        breaches = audit.breaches()
        for breach in breaches:
            self.stdout.write(str(breach))
        if breaches:
            raise CommandError(f"Breaches found: {len(breaches)}.")
        self.stdout.write(f"No breach. Sessions checked: {Session.objects.count()}.")
