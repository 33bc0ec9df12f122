from typing import Any

from django.core.management.base import BaseCommand

from sessions_app import demo


class Command(BaseCommand):
    help = "Plays a fleet of simulated sessions on the running workers. Needs no key."
    requires_system_checks = []

    def handle(self, *args: Any, **options: Any) -> None:
        demo.launch("demo")
