"""Starts the demo, which a worker then plays."""

from sessions_app import health, tasks
from sessions_app.models import Worker
from sessions_app.refusals import Conflict


def has_worker() -> bool:
    return Worker.objects.alive().filter(draining=False).exists()


def require_stage() -> None:
    """Unlike a turn, the demo is only a message: nothing stores it until a worker comes."""
    if not has_worker():
        raise Conflict("No worker is running, so the demo was not started.")
    if not health.check()["redis"]:
        raise Conflict("Redis is away, so the demo was not started.")


def launch(actor: str) -> None:
    tasks.send(tasks.PLAY_DEMO, actor)
