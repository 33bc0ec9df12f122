import os
from argparse import SUPPRESS

from dashboard.cli import startup
from dashboard.cli.arguments import Parser


def main(arguments: list[str]) -> None:
    parser = Parser("worker")
    parser.add_concurrency()
    parser.add_argument("--owner", default="", help=SUPPRESS)  # From `up`.
    options = parser.parse_args(arguments)
    startup.set_up_django("dashboard.worker_settings")
    startup.allow_many_connections()
    if options.owner:
        _settle_turns_of_the_last_worker(options.owner)
    else:
        startup.require_migrated_database()
        if not os.environ.get("REDIS_URL"):
            startup.require_redis()

    from workers.main import run

    run(options.concurrency, options.owner)


def _settle_turns_of_the_last_worker(owner: str) -> None:
    """`up` starts a worker only once its last one is dead, so there is no lease to wait for."""
    from sessions_app import lifecycle
    from sessions_app.vocabulary import ErrorKind

    with startup.database_errors_in_one_line():
        lifecycle.abort_turns_of(owner, ErrorKind.WORKER_LOST)
