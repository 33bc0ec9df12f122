import os
import sys

from dashboard import environment
from dashboard.cli.arguments import Parser
from dashboard.data_folder import DataFolder
from dashboard.supervisor import listening
from dashboard.supervisor.up import Supervisor, UpOptions
from sessions_app.config.loading import warnings_about
from sessions_app.config.rules import check_url
from sessions_app.config.vendors import VENDORS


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
        metavar="URL",
        help="follow a running `opencode serve`; may be repeated",
    )
    options = parser.parse_args(arguments)
    for url in options.watch:
        check_url("--watch", url)
    if options.watch:
        os.environ["TURNWATCH_WATCH"] = " ".join(
            [environment.text("TURNWATCH_WATCH"), *options.watch]
        )

    folder = DataFolder.open()
    with folder.held_by_up(), listening.listen(options.host, options.port) as listener:
        folder.address.write_text(listening.address(listener, options.host))
        # Read here first, so that a wrong setting is told once and not by each child.
        from dashboard.worker_settings import TURNWATCH as config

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
