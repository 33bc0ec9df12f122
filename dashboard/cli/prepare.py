import fcntl
import os

from django.conf import settings
from django.core.management import call_command
from django.urls import reverse

from dashboard.cli import backup, startup
from dashboard.cli.arguments import Parser


def main(arguments: list[str]) -> None:
    parser = Parser("prepare")
    parser.add_from_up("--owner", str)
    parser.add_from_up("--link-fd")
    options = parser.parse_args(arguments)
    startup.set_up_django()
    admin = prepare()
    if options.link_fd is None:
        print("The database is ready.")
    else:
        _prepare_for_up(options.owner, admin, options.link_fd)


def prepare() -> str | None:
    """Returns the name of an admin, unless all of them have been disabled."""
    from dashboard.access.users import ensure_admin

    with (
        (settings.DATA_DIR / "migrate.lock").open("w") as lock,
        startup.database_errors_in_one_line(),
    ):
        fcntl.flock(lock, fcntl.LOCK_EX)
        startup.require_database()
        backup.before_migrating()
        call_command("migrate", interactive=False, verbosity=0)
        return ensure_admin()


def _prepare_for_up(owner: str, admin: str | None, link_fd: int) -> None:
    from dashboard.access.links import sign_in_path
    from sessions_app import doorbell, lifecycle
    from sessions_app.mirrors.watching.claim import release_claims_of_the_dead
    from sessions_app.vocabulary import ErrorKind

    if os.environ.get("REDIS_URL"):
        startup.require_redis()
    with startup.database_errors_in_one_line():
        lifecycle.abort_turns_of(owner, ErrorKind.RESTART)
        release_claims_of_the_dead()
        os.write(link_fd, (sign_in_path(admin) if admin else reverse("login")).encode())
    doorbell.doorbell().flush()
