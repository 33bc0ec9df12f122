"""Runs a management command: Turnwatch's own with a plain face, Django's as they are."""

import sys
from pathlib import Path

from django.core.management import (
    CommandError,
    execute_from_command_line,
    get_commands,
    load_command_class,
)
from django.db import connection

from dashboard.cli import prepare, startup

OUR_APPS = ("dashboard", "sessions_app")
DJANGO_OPTIONS = {
    *("--force-color", "--no-color", "--pythonpath", "--settings"),
    *("--skip-checks", "--traceback", "--verbosity", "--version"),
}


def run(name: str, arguments: list[str]) -> bool:
    """Returns whether there is such a command."""
    startup.set_up_django()
    module = name.replace("-", "_")
    app = get_commands().get(module)
    if app in OUR_APPS:
        _run_ours(app, module, arguments)
    elif app or name == "help":
        execute_from_command_line(["turnwatch", module, *arguments])
    else:
        return False
    return True


def _run_ours(app: str, module: str, arguments: list[str]) -> None:
    command = load_command_class(app, module)
    command.suppressed_base_arguments = DJANGO_OPTIONS
    command.requires_system_checks = []  # They load every view, which doubles the wait.
    parser = command.create_parser("turnwatch", module.replace("_", "-"))
    try:
        options = vars(parser.parse_args(arguments))
    except CommandError as error:
        parser.exit(2, f"{parser.prog}: {str(error).removeprefix('Error: ')}\n")
    if not (module == "run" and options.get("server") is not None):  # That needs no database.
        if connection.vendor == "sqlite" and not Path(connection.settings_dict["NAME"]).exists():
            prepare.prepare()
        startup.require_migrated_database()
    try:
        with startup.database_errors_in_one_line():
            command.execute(*options.pop("args", ()), **options)
    except CommandError as error:
        print(f"turnwatch: {error}", file=sys.stderr)
        sys.exit(error.returncode)
