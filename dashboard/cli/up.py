import os
import sys

from dashboard import environment
from dashboard.cli.arguments import Parser
from dashboard.data_folder import DataFolder
from dashboard.supervisor import listening
from dashboard.supervisor.up import Supervisor, UpOptions
from sessions_app.config import last_good
from sessions_app.config.errors import WrongValue, suggest
from sessions_app.config.loading import warnings_about
from sessions_app.config.rules import check_url
from sessions_app.config.vendors import VENDORS
from sessions_app.config.watching import WATCHED_IN_FOLDERS


def main(arguments: list[str]) -> None:
    parser = Parser("up")
    parser.add_address()
    parser.add_argument("--demo", action="store_true", help="play simulated sessions; needs no key")
    parser.add_argument("--no-worker", action="store_true", help="leave the turns to other workers")
    parser.add_concurrency()
    parser.add_argument(
        "--watch",
        action="append",
        default=[],
        metavar="WHAT",
        help=f"follow {', '.join(WATCHED_IN_FOLDERS)}, or an `opencode serve` by its URL; "
        "may be repeated",
    )
    options = parser.parse_args(arguments)
    for what in options.watch:
        _check_watched(what)
    if options.watch:
        os.environ["TURNWATCH_WATCH"] = " ".join(
            [environment.text("TURNWATCH_WATCH"), *options.watch]
        )

    folder = DataFolder.open()
    with folder.held_by_up(), listening.listen(options.host, options.port) as listener:
        folder.address.write_text(listening.address(listener, options.host))
        # Read here first, so that a wrong setting is told once and not by each child.
        from dashboard.worker_settings import TURNWATCH as config

        last_good.begin(folder.path)
        notes = warnings_about(config, os.environ)
        if not (config.providers or config.watch or options.demo):
            keys = ", ".join(vendor.key_variable for vendor in VENDORS)
            notes.append(f"No model is set up yet. Set one of {keys}, or try the demo.")
        chosen = UpOptions(
            folder=folder,
            listener=listener,
            host=options.host,
            worker=not options.no_worker,
            concurrency=options.concurrency,
            demo=options.demo,
            grace_seconds=config.runner.shutdown_grace_seconds,
            notes=notes,
        )
        sys.exit(Supervisor(chosen).run())


def _check_watched(what: str) -> None:
    if what in WATCHED_IN_FOLDERS:
        return
    if what.replace("-", "").isalpha():
        hint = suggest(what, WATCHED_IN_FOLDERS)
        raise WrongValue(
            "--watch", f"must be an address such as http://HOST:PORT, or a tool. {hint}"
        )
    check_url("--watch", what)
