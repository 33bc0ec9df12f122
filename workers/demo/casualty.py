"""A worker of the demo's own. It takes no tasks and runs one turn, until the director kills it."""

import sys

import django


def main(owner: str, actor: str) -> None:
    django.setup()
    from sessions_app import lifecycle
    from workers.demo import director, fleet
    from workers.engine import Engine

    engine = Engine(slots=1, owner=owner)

    def begin_and_claim() -> lifecycle.Lease | None:
        """One transaction, so that no other worker gets the turn first."""
        return lifecycle.claim(director.begin(fleet.ABORTED, actor).pk, engine.worker.pk)

    engine.carry(begin_and_claim)
    # Returns only if the director dies first.
    sys.stdin.read()


if __name__ == "__main__":
    main(*sys.argv[1:])
