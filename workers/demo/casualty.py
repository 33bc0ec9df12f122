"""A worker of the demo's own. It takes no tasks and runs two turns, until the director kills it."""

import sys
from functools import partial
from pathlib import Path
from uuid import UUID

import django


def main(owner: str, actor: str, repository: str = "") -> None:
    django.setup()
    from sessions_app import lifecycle
    from workers.demo import director, fleet
    from workers.engine import Engine

    engine = Engine(slots=2, owner=owner)

    def begin_and_claim(session_id: UUID, prompt: str) -> lifecycle.Lease | None:
        """One transaction, so that no other worker gets the turn first."""
        turn = lifecycle.submit_prompt(session_id, prompt, actor)
        return lifecycle.claim(turn.pk, engine.worker.pk)

    for story in (fleet.KILLED_COMMAND, fleet.ABORTED):
        session = director.set_up(story, actor, Path(repository) if repository else None)
        engine.carry(partial(begin_and_claim, session.pk, story.prompt))
        # The director's cue for the next one, or the end of its process.
        if not sys.stdin.readline():
            return


if __name__ == "__main__":
    main(*sys.argv[1:])
