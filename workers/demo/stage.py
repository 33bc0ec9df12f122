"""The demo's provider: a lab that each worker starts on loopback when it is first asked."""

import threading

from sessions_app.config.schema import Provider
from sessions_app.models import Attempt, Turn
from sessions_app.singleton import singleton
from sessions_app.vocabulary import AttemptState
from workers.demo import fleet
from workers.lab import Lab

_starting = threading.Lock()


def provider_for(turn: Turn) -> Provider:
    attempts = Attempt.objects.requests().filter(session_id=turn.session_id)
    setbacks = attempts.exclude(state=AttemptState.COMPLETED).count()
    with _starting:
        return _lab().provider(headers={fleet.SETBACKS_HEADER: str(setbacks)})


@singleton
def _lab() -> Lab:
    lab = Lab(record=False).__enter__()  # It lasts as long as the process.
    for story in fleet.EVERY_STORY:
        lab.steps(story.prompt, *story.steps, fleet.OUT_OF_SCRIPT)
    return lab
