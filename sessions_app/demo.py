"""Starts the demo, which a worker then plays."""

from sessions_app import tasks


def launch(actor: str) -> None:
    tasks.send(tasks.PLAY_DEMO, actor)
