import os
import socket

from dashboard.cli import startup
from dashboard.cli.arguments import Parser
from sessions_app.config.errors import SetupError


def main(arguments: list[str]) -> None:
    parser = Parser("worker")
    parser.add_concurrency()
    parser.add_argument(
        "--check", action="store_true", help="start none; exit 0 if one is alive on this host"
    )
    parser.add_from_up("--owner", str)
    parser.add_from_up("--gate-fd")
    options = parser.parse_args(arguments)
    startup.set_up_django("dashboard.worker_settings")
    if options.check:
        _require_a_live_worker()
        return

    with startup.loading():
        from workers.main import run

    startup.allow_many_connections()
    if options.owner:
        startup.wait_until_prepared(options.gate_fd)
        _settle_turns_of_the_last_worker(options.owner)
    else:
        startup.require_migrated_database()
        if not os.environ.get("REDIS_URL"):
            startup.require_redis()

    run(options.concurrency, options.owner or "")


def _settle_turns_of_the_last_worker(owner: str) -> None:
    """`up` starts a worker only once its last one is dead, so there is no lease to wait for."""
    from sessions_app import lifecycle
    from sessions_app.vocabulary import ErrorKind

    with startup.database_errors_in_one_line():
        lifecycle.abort_turns_of(owner, ErrorKind.WORKER_LOST)


def _require_a_live_worker() -> None:
    from sessions_app.models import Worker

    host = socket.gethostname()
    with startup.database_errors_in_one_line():
        startup.require_database()
        if not Worker.objects.alive().filter(name__startswith=f"{host}:").exists():
            raise SetupError(f"No worker on {host} has a fresh heartbeat.")
