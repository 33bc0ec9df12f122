import time
from typing import Any

from django.core.management.base import BaseCommand, CommandError

from sessions_app import demo, health

# `up --demo` starts this command and the worker at nearly the same time.
WORKER_WAIT_SECONDS = 5


class Command(BaseCommand):
    help = "Plays a fleet of simulated sessions on the running workers. Needs no key."
    requires_system_checks = []

    def handle(self, *args: Any, **options: Any) -> None:
        if not health.check()["redis"]:
            raise CommandError(
                "Redis is away, so no worker can be reached and the demo was not started. "
                "`turnwatch up --demo` starts everything."
            )
        demo.launch("demo")
        deadline = time.monotonic() + WORKER_WAIT_SECONDS
        while not demo.has_worker():
            if time.monotonic() >= deadline:
                self.stderr.write("No worker is running. The demo begins when one starts.")
                return
            time.sleep(0.1)
